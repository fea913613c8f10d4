#include "lib/formats/model/export.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/formats/model/companions.h"
#include "lib/formats/model/floats.h"
#include "lib/formats/model/trained_weights.h"
#include "lib/formats/output/best.h"
#include "lib/storage/anywhere.h"
#include "lib/storage/json_file.h"

namespace deepscale {
namespace {

int64_t byte_count(const TensorInfo& tensor) {
  return element_count(tensor.shape) * dtype_size(tensor.dtype);
}

std::vector<std::vector<TensorInfo>> split_into_files(std::vector<TensorInfo> tensors,
                                                      const std::string& dtype, int64_t largest_file) {
  std::vector<std::vector<TensorInfo>> files;
  int64_t filled = 0;
  for (TensorInfo& tensor : tensors) {
    tensor.dtype = dtype;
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

std::string exported_dtype(const Manifest& manifest, const ExportSettings& settings) {
  return settings.dtype.empty() ? manifest.dtype : settings.dtype;
}

std::string stored_dtype(const Manifest& manifest, const ExportSettings& settings) {
  return settings.is_unrounded ? "F32" : exported_dtype(manifest, settings);
}

void write_floats(NewFiles& file, const TensorInfo& tensor, std::span<const float> values) {
  const size_t size = dtype_size(tensor.dtype);
  std::vector<std::byte> bytes(values.size() * size);
  std::atomic<bool> fits = true;
  in_parallel(std::ssize(values), 1, [&](Range part) {
    if (!encode_floats(values.subspan(part.begin, part.size()), tensor.dtype,
                       std::span(bytes).subspan(part.begin * size, part.size() * size)))
      fits = false;
  });
  if (!fits)
    throw InputError(
        formatted("{} has a value too large for {}. Export in bf16 or fp32", tensor.name, tensor.dtype));
  file.write(bytes);
}

void add_companions(const ExportSettings& settings, const Json& config, const ModelUse& use,
                    NewFiles& output) {
  for (const auto& [name, text] : as_trained(read_companions(settings.companions), config, use))
    output.add(name, text);
}

void expect_weights(CheckpointReader& checkpoint, const std::vector<TensorInfo>& tensors) {
  for (const TensorInfo& tensor : tensors)
    checkpoint.expect(std::string(kWeightsPrefix) + tensor.name, Box::whole(tensor.shape));
}

Json adapter_config(const ModelConfig& model, const LoraSpec& lora, const fs::path& base,
                    const Json& origin) {
  const double alpha = lora.alpha.value();
  // PEFT refuses any dropout beside adapters on experts.
  const bool adapts_experts = std::ranges::any_of(parameter_shapes(model), [&](const ParameterShape& weight) {
    return weight.expert == 0 && !adapters_of(weight, lora).empty();
  });
  return {{"peft_type", "LORA"},
          {"task_type", "CAUSAL_LM"},
          {"base_model_name_or_path", base.empty() ? Json() : Json(text_at(origin, "name", base.string()))},
          {"revision", at_path(origin, "revision")},
          {"r", lora.rank},
          {"lora_alpha", alpha == std::floor(alpha) ? Json(std::llround(alpha)) : Json(alpha)},
          {"lora_dropout", adapts_experts ? 0 : lora.dropout},
          {"target_modules", checked_targets(model, lora)},
          {"fan_in_fan_out", model.transposed},
          {"bias", "none"},
          {"inference_mode", true}};
}

Json exported_config(Json config, const ModelConfig& model, const ModelUse& use, const std::string& dtype) {
  config.erase(kOriginField);
  config["architectures"] = Json::array({model.names.architecture});
  config["dtype"] = dtype == "F32" ? "float32" : dtype == "BF16" ? "bfloat16" : "float16";
  config["torch_dtype"] = config["dtype"];  // its name in transformers 4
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

Json read_origin(const fs::path& model) {
  return !model.empty() && anywhere::exists(model / kOriginFile) ? read_json_file(model / kOriginFile)
                                                                 : Json();
}

fs::path source_folder(const Manifest& manifest, const fs::path& checkpoint) {
  const std::string& source = manifest.source;
  const size_t own = source.rfind("/.deepscale/");
  if (own == std::string::npos || anywhere::exists(source)) return source;
  return run_of(checkpoint) / source.substr(own + 1);
}

void export_model(CheckpointReader& checkpoint, const ExportSettings& settings, NewFiles& output) {
  const Manifest& manifest = checkpoint.manifest();
  const ModelConfig model = parse_model_config(manifest.config);
  const std::string dtype = exported_dtype(manifest, settings);
  TrainedWeights weights(checkpoint, settings.base);
  const auto files =
      split_into_files(weights.tensors(), stored_dtype(manifest, settings), settings.largest_file);
  const int64_t total_size = export_bytes(checkpoint, settings);
  const double factor = query_factor(model);
  // Spread out, so that writers are on different nodes.
  const auto is_own = [&](size_t file) {
    return std::cmp_equal(file * settings.writers / files.size(), settings.writer);
  };
  int64_t own_size = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!is_own(i)) continue;
    expect_weights(checkpoint, files[i]);
    for (const TensorInfo& tensor : files[i]) own_size += byte_count(tensor);
  }
  Json weight_map;
  int64_t written = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string name = files.size() == 1
                                 ? "model.safetensors"
                                 : formatted("model-{:05}-of-{:05}.safetensors", i + 1, files.size());
    for (const TensorInfo& tensor : files[i]) weight_map[tensor.name] = name;
    if (!is_own(i)) continue;
    output.begin(name);
    output.write(bytes_of(safetensors_header(files[i])));
    for (const TensorInfo& tensor : files[i]) {
      settings.on_progress("writing the model", std::exchange(written, written + byte_count(tensor)),
                           own_size);
      std::vector<float> values = weights.read(tensor);
      if (factor != 1 &&
          (tensor.name.ends_with(".q_proj.weight") || tensor.name.ends_with(".q_b_proj.weight"))) {
        for (float& weight : values) weight = static_cast<float>(weight * factor);
      }
      write_floats(output, tensor, values);
    }
    output.end();
  }
  if (settings.writer != 0) return;
  if (files.size() > 1) {
    const Json index = {{"metadata", {{"total_size", total_size}}}, {"weight_map", weight_map}};
    output.add("model.safetensors.index.json", to_text(index, 2) + "\n");
  }
  const Json config = exported_config(manifest.config, model, manifest.use, dtype);
  output.add("config.json", to_text(config, 2) + "\n");
  add_companions(settings, config, manifest.use, output);
}

void export_adapter(CheckpointReader& checkpoint, const ExportSettings& settings, NewFiles& output) {
  const Manifest& manifest = checkpoint.manifest();
  if (!manifest.identity.contains("lora"))
    throw InputError("the checkpoint has no adapters, since its job had no train.lora");
  const std::vector<TensorInfo> stored = weights_in(manifest);
  std::vector<TensorInfo> named = stored;
  for (TensorInfo& tensor : named) tensor.name = "base_model.model." + tensor.name;
  expect_weights(checkpoint, stored);
  output.begin("adapter_model.safetensors");
  output.write(bytes_of(safetensors_header(named)));
  for (const TensorInfo& tensor : stored) {
    settings.on_progress("writing the adapter", &tensor - stored.data(), std::ssize(stored));
    write_floats(output, tensor, read_stored(checkpoint, tensor.name, tensor.shape));
  }
  output.end();
  const fs::path base = settings.base != nullptr ? settings.base->folder() : fs::path(manifest.source);
  const Json config = adapter_config(parse_model_config(manifest.config), lora_in(manifest.identity["lora"]),
                                     base, at_path(manifest.config, kOriginField));
  output.add("adapter_config.json", to_text(config, 2) + "\n");
  add_companions(settings, manifest.config, manifest.use, output);
}

size_t export_file_count(CheckpointReader& checkpoint, const ExportSettings& settings) {
  return split_into_files(TrainedWeights(checkpoint, settings.base).tensors(),
                          stored_dtype(checkpoint.manifest(), settings), settings.largest_file)
      .size();
}

int64_t export_bytes(CheckpointReader& checkpoint, const ExportSettings& settings) {
  const TrainedWeights weights(checkpoint, settings.base);
  int64_t count = 0;
  for (const TensorInfo& tensor : weights.tensors()) count += element_count(tensor.shape);
  return count * static_cast<int64_t>(dtype_size(stored_dtype(checkpoint.manifest(), settings)));
}

}  // namespace deepscale
