deepscale_library(core
  SOURCES
    clock.cpp encoding.cpp format.cpp json.cpp json_limits.cpp numbers.cpp printable.cpp text.cpp
    job/fields.cpp job/inputs.cpp job/spec.cpp job/train_spec.cpp job/warmup.cpp job/work.cpp
    layout/blocks.cpp layout/fit.cpp layout/footprint.cpp layout/pipeline.cpp
    model/box.cpp model/config.cpp model/config_reader.cpp model/presets.cpp model/rope.cpp model/shapes.cpp
    training/gradient_scaling.cpp training/identity.cpp training/random.cpp training/schedule.cpp
  USES nlohmann_json::nlohmann_json)
add_subdirectory(cluster)
add_subdirectory(deepspeed)
add_subdirectory(plan)
add_subdirectory(recovery)
