target_sources(deepscale_core PRIVATE
  census.cpp labels.cpp network.cpp node.cpp placement.cpp resources.cpp topology.cpp traffic.cpp
  solver/hall.cpp solver/search.cpp solver/tiling.cpp)
