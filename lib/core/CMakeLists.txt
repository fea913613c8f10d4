deepscale_library(core SOURCES json.cpp USES nlohmann_json::nlohmann_json)
