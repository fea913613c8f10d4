target_sources(deepscale_core PRIVATE node.cpp packing.cpp resources.cpp topology.cpp)
