deepscale_library(yaml USES deepscale_core PRIVATE yaml-cpp::yaml-cpp)
