find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

deepscale_library(formats
  SOURCES
    files/checksum.cpp files/file.cpp files/glob.cpp files/json_file.cpp files/shared_checksum.cpp
    model/companions.cpp model/data_fit.cpp model/export.cpp model/model_config.cpp model/model_report.cpp
    model/model_source.cpp model/token_table.cpp
    output/checkpoint.cpp output/generation.cpp output/heartbeat.cpp output/manifest.cpp output/metrics.cpp
    output/model_folder.cpp
    tensors/converted_text.cpp tensors/dataset.cpp tensors/safetensors.cpp tensors/safetensors_layout.cpp
    tensors/token_description.cpp tensors/token_file.cpp tensors/token_layout.cpp
    pickle/pickle.cpp pickle/torch_file.cpp zip/directory.cpp
  USES deepscale_core)
target_include_directories(deepscale_formats SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_options(deepscale_formats INTERFACE -pthread)
