target_sources(deepscale_core PRIVATE agent_state.cpp policy.cpp resize.cpp stall.cpp straggler.cpp)
