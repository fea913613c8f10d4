target_sources(deepscale_core PRIVATE hjson.cpp keys.cpp overrides.cpp training.cpp)
