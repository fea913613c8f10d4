deepscale_library(core
  SOURCES
    clock.cpp format.cpp json.cpp text.cpp
    job/fields.cpp job/spec.cpp job/train_spec.cpp
    model/config.cpp model/presets.cpp model/shapes.cpp
    recovery/agent_state.cpp recovery/policy.cpp
    training/identity.cpp training/random.cpp training/schedule.cpp
  USES nlohmann_json::nlohmann_json)
add_subdirectory(cluster)
