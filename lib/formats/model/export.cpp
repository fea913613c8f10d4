#include "lib/formats/model/export.h"

#include <cmath>

#include "lib/base/format.h"
#include "lib/formats/model/companions.h"
#include "lib/model/config.h"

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

/// DeepSeek's YaRN scales the attention's scores. Some releases of transformers leave that out, so an export
/// has the factor in the queries' weights, and a config that asks for none.
double query_factor(const ModelConfig& model) {
  return model.attention.key_value_rank > 0 ? model.rope.softmax_scale : 1;
}

void write_weights(CheckpointReader& checkpoint, const std::vector<TensorInfo>& tensors, double factor,
                   const fs::path& path, const std::function<void(const TensorInfo&)>& before_each) {
  OutputFile file = start_safetensors(path, tensors);
  std::vector<float> buffer;
  for (const TensorInfo& tensor : tensors) {
    before_each(tensor);
    buffer.resize((byte_count(tensor) + sizeof(float) - 1) / sizeof(float));
    const auto bytes = std::as_writable_bytes(std::span(buffer)).first(byte_count(tensor));
    checkpoint.read(std::string(kWeightsPrefix) + tensor.name, Box::whole(tensor.shape), bytes);
    if (factor != 1 &&
        (tensor.name.ends_with(".q_proj.weight") || tensor.name.ends_with(".q_b_proj.weight"))) {
      for (float& weight : buffer) weight = static_cast<float>(weight * factor);
    }
    file.write(bytes);
  }
  file.sync();
}

Json exported_config(Json config, const ModelConfig& model, const ModelUse& use) {
  config["architectures"] = Json::array({model.names.architecture});
  config["dtype"] = "float32";
  config["torch_dtype"] = "float32";  // its name in transformers 4
  if (at_path(config, "eos_token_id").is_null() && !use.end_tokens.empty())
    config["eos_token_id"] = use.end_tokens.front();
  if (query_factor(model) != 1) {
    Json& rope = config[at_path(config, "rope_scaling").is_null() ? "rope_parameters" : "rope_scaling"];
    rope["mscale_all_dim"] = 0.0;
    // transformers takes the turned channels' amplitude from the first, and DeepSeek's code from the second.
    rope["attention_factor"] = model.rope.amplitude;
    rope["mscale"] =
        std::max(0.0, (model.rope.amplitude - 1) / (0.1 * std::log(number_at(model.rope.fields, "factor"))));
  }
  return config;
}

}  // namespace

void export_model(CheckpointReader& checkpoint, const fs::path& source, const fs::path& folder,
                  const OnProgress& on_progress, int64_t largest_file) {
  const Manifest& manifest = checkpoint.manifest();
  const ModelConfig model = parse_model_config(manifest.config);
  const auto files = split_into_files(manifest, largest_file);
  Json weight_map;
  int64_t total_size = 0;
  for (const auto& tensors : files) {
    for (const TensorInfo& tensor : tensors) total_size += byte_count(tensor);
  }
  int64_t written = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string name = files.size() == 1
                                 ? "model.safetensors"
                                 : formatted("model-{:05}-of-{:05}.safetensors", i + 1, files.size());
    write_weights(checkpoint, files[i], query_factor(model), folder / name, [&](const TensorInfo& tensor) {
      on_progress("writing the model", std::exchange(written, written + byte_count(tensor)), total_size);
      weight_map[tensor.name] = name;
    });
  }
  if (files.size() > 1) {
    const Json index = {{"metadata", {{"total_size", total_size}}}, {"weight_map", weight_map}};
    write_new_file(folder / "model.safetensors.index.json", to_text(index, 2) + "\n");
  }
  const Json config = exported_config(manifest.config, model, manifest.use);
  write_new_file(folder / "config.json", to_text(config, 2) + "\n");
  for (const auto& [name, text] : as_trained(read_companions(source), config, manifest.use)) {
    if (name.has_parent_path()) fs::create_directory(folder / name.parent_path());
    write_new_file(folder / name, text);
  }
}

}  // namespace deepscale
