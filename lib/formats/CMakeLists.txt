find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

deepscale_library(formats
  SOURCES
    files/checksum.cpp files/file.cpp files/glob.cpp files/json_file.cpp
    model/export.cpp model/model_config.cpp model/model_report.cpp model/model_source.cpp
    output/checkpoint.cpp output/generation.cpp output/manifest.cpp output/metrics.cpp
    tensors/dataset.cpp tensors/safetensors.cpp tensors/safetensors_layout.cpp tensors/token_file.cpp
    tensors/token_layout.cpp
    pickle/pickle.cpp pickle/torch_file.cpp zip/directory.cpp
  USES deepscale_core)
target_include_directories(deepscale_formats SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
