#include "formats/model/export.h"

#include "core/format.h"
#include "core/model/config.h"

namespace deepscale {
namespace {

int64_t byte_count(const TensorInfo& tensor) {
  return element_count(tensor.shape) * dtype_size(tensor.dtype);
}

std::vector<std::vector<TensorInfo>> split_into_files(const Manifest& manifest, int64_t largest_file) {
  std::vector<std::vector<TensorInfo>> files;
  int64_t filled = 0;
  for (const auto& [name, stored] : manifest.tensors) {
    if (!name.starts_with(kWeightsPrefix)) continue;
    const TensorInfo tensor{name.substr(kWeightsPrefix.size()), stored.dtype, stored.shape};
    if (files.empty() || filled + byte_count(tensor) > largest_file) {
      files.emplace_back();
      filled = 0;
    }
    files.back().push_back(tensor);
    filled += byte_count(tensor);
  }
  return files;
}

void write_weights(CheckpointReader& checkpoint, const std::vector<TensorInfo>& tensors,
                   const fs::path& path) {
  OutputFile file = start_safetensors(path, tensors);
  std::vector<std::byte> buffer;
  for (const TensorInfo& tensor : tensors) {
    buffer.resize(byte_count(tensor));
    checkpoint.read(std::string(kWeightsPrefix) + tensor.name, Box::whole(tensor.shape), buffer);
    file.write(buffer);
  }
  file.sync();
}

Json exported_config(Json config) {
  config["architectures"] = Json::array({parse_model_config(config).names.architecture});
  config["dtype"] = "float32";
  config["torch_dtype"] = "float32";  // its name in transformers 4
  return config;
}

}  // namespace

void export_model(CheckpointReader& checkpoint, const std::vector<fs::path>& companion_files,
                  const fs::path& folder, int64_t largest_file) {
  const auto files = split_into_files(checkpoint.manifest(), largest_file);
  Json weight_map;
  int64_t total_size = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string name = files.size() == 1
                                 ? "model.safetensors"
                                 : formatted("model-{:05}-of-{:05}.safetensors", i + 1, files.size());
    write_weights(checkpoint, files[i], folder / name);
    for (const TensorInfo& tensor : files[i]) {
      weight_map[tensor.name] = name;
      total_size += byte_count(tensor);
    }
  }
  if (files.size() > 1) {
    const Json index = {{"metadata", {{"total_size", total_size}}}, {"weight_map", weight_map}};
    write_new_file(folder / "model.safetensors.index.json", to_text(index, 2) + "\n");
  }
  write_new_file(folder / "config.json", to_text(exported_config(checkpoint.manifest().config), 2) + "\n");
  for (const fs::path& file : companion_files) write_new_file(folder / file.filename(), read_file(file));
}

}  // namespace deepscale
