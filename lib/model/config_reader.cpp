#include "lib/model/config_reader.h"

#include <algorithm>
#include <cmath>

#include "lib/base/format.h"
#include "lib/base/numbers.h"

namespace deepscale {
namespace {

// Far above any real model, and low enough that no count of parameters overflows or takes long.
constexpr int64_t kLargestSize = 1 << 24;
constexpr double kMostTensors = 1e6;
constexpr double kMostParameters = 1e16;
constexpr const char* kBeyondAnyModel = "its sizes are far beyond any model that can be trained. Check them";

}  // namespace

ConfigReader::ConfigReader(const Json& config, const std::string& path, bool strict)
    : values_(with_typed_values(config)), fields_(values_, path), strict_(strict) {
  model_.source = config;
  model_.noise = Json::object();
  model_.structure["model_type"] = fields_.text("model_type");
  pass_over({"model_type", "architectures", "bos_token_id", "eos_token_id", "dtype", "torch_dtype",
             "use_cache", "pretraining_tp", "transformers_version", "_name_or_path"});
  refuse_unbuilt("quantization_config");
  refuse_unbuilt("transformers_weights");
  refuse_unbuilt("is_causal", true);
}

int64_t ConfigReader::size(const char* key, std::optional<int64_t> fallback, const char* alias) {
  const bool by_alias = *alias != '\0' && fields_.has(alias);
  pass_over({key, by_alias ? alias : key});
  const int64_t value = fields_.integer(by_alias ? alias : key, 1, fallback, kLargestSize);
  respell(by_alias ? alias : key, value);
  return model_.structure[key] = value;
}

int64_t ConfigReader::size_or_zero(const char* key, int64_t fallback) {
  pass_over({key});
  // Here null is not the same as absent: it means none.
  const int64_t if_not_given = model_.source.contains(key) ? 0 : fallback;
  const int64_t value = fields_.integer(key, 0, if_not_given, kLargestSize);
  respell(key, value);
  return model_.structure[key] = value;
}

double ConfigReader::number(const char* key, double fallback) {
  pass_over({key});
  const double value = fields_.positive(key, fallback);
  respell(key, value);
  return model_.structure[key] = value;
}

bool ConfigReader::flag(const char* key, bool fallback) {
  pass_over({key});
  model_.structure[key] = fields_.flag(key, fallback);
  return fields_.flag(key, fallback);
}

std::string ConfigReader::choice(const char* key, const Fields::Names& choices) {
  pass_over({key});
  return model_.structure[key] = fields_.choice(key, choices, choices.front());
}

double ConfigReader::noise(const char* key, double fallback) {
  pass_over({key});
  const double value = fields_.non_negative(key, fallback);
  if (value >= 1) fields_.fail(key, "must be below 1");
  respell(key, value);
  return model_.noise[key] = value;
}

void ConfigReader::refuse_unbuilt(const char* key, const Json& harmless) {
  pass_over({key});
  fields_.refuse_unbuilt(key, harmless);
}

void ConfigReader::pass_over(const Fields::Names& keys) {
  for (const std::string_view key : keys) {
    if (std::ranges::count(known_, key) == 0) known_.push_back(key);
  }
}

void ConfigReader::pass_over_own_code() {
  pass_over({"auto_map"});
  model_.source.erase("auto_map");
}

std::set<int64_t> ConfigReader::layers_where(const std::function<bool(int64_t)>& condition) const {
  if (10.0 * model_.layers > kMostTensors) fields_.fail("model_type", kBeyondAnyModel);
  std::set<int64_t> layers;
  for (int64_t layer = 0; layer < model_.layers; ++layer) {
    if (condition(layer)) layers.insert(layer);
  }
  return layers;
}

std::set<int64_t> ConfigReader::layer_list(const char* key) {
  pass_over({key});
  const Json& list = fields_.raw(key);
  if (!list.is_null() && !(list.is_array() && std::ranges::all_of(list, &Json::is_number_integer)))
    fields_.fail(key, "must be a list of layers' numbers");
  std::set<int64_t> layers;
  for (const Json& layer : list) layers.insert(layer.get<int64_t>());
  model_.structure[key] = layers;
  return layers;
}

void ConfigReader::read_layer_types(const std::function<bool(int64_t)>& is_full) {
  const char* key = "layer_types";
  pass_over({key});
  const std::vector<std::string> types = fields_.texts(key);
  const auto is_known = [](const auto& type) {
    return type == "full_attention" || type == "sliding_attention";
  };
  if (fields_.has(key) && (std::ssize(types) != model_.layers || !std::ranges::all_of(types, is_known)))
    fields_.fail(key, formatted("must say full_attention or sliding_attention for each of the {} layers",
                                model_.layers));
  model_.attention.full_layers = layers_where(
      [&](int64_t layer) { return types.empty() ? is_full(layer) : types[layer] == "full_attention"; });
  model_.structure["full_attention_layers"] = model_.attention.full_layers;
}

int64_t ConfigReader::rotary_channels(const char* key, double fallback) {
  pass_over({key});
  const double share =
      rope_fields(fields_).non_negative("partial_rotary_factor", fields_.non_negative(key, fallback));
  if (share > 1) fields_.fail(key, "must be at most 1");
  refuse_unbuilt("partial_rotary_factor", share);
  model_.structure[key] = share;
  return static_cast<int64_t>(model_.attention.head_size * share);
}

RopeConfig ConfigReader::rope(const Fields& fields, int64_t channels, double theta, const char* name,
                              int64_t short_context) {
  pass_over({"rope_scaling", "rope_parameters"});
  if (channels % 2 != 0 || channels > 65536) {
    fields_.fail("num_attention_heads",
                 formatted("gives a head {} rotary channels, and they must be even in number", channels));
  }
  RopeConfig found = parse_rope(fields, {channels, theta, model_.context, short_context}, strict_);
  model_.structure[name] = found.fields;
  // transformers would prefer one at the top level to the rope's own.
  constexpr const char* kOriginal = "original_max_position_embeddings";
  if (found.fields.contains(kOriginal)) refuse_unbuilt(kOriginal, found.fields[kOriginal]);
  return found;
}

void ConfigReader::read_activation(const char* key, const char* fallback) {
  pass_over({key});
  const std::string name = fields_.choice(
      key, {"silu", "swish", "relu", "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"}, fallback);
  model_.structure[key] = name;
  model_.activation = name == "relu"              ? Activation::kRelu
                      : name == "gelu"            ? Activation::kGelu
                      : name.starts_with("gelu_") ? Activation::kTanhGelu
                                                  : Activation::kSilu;
}

void ConfigReader::read_context(int64_t fallback) {
  const char* key = "max_position_embeddings";
  pass_over({key});
  model_.context = fields_.integer(key, 1, fallback);
  respell(key, model_.context);
}

void ConfigReader::read_deviation(const char* key) {
  pass_over({key});
  model_.deviation = model_.output_deviation = fields_.non_negative(key, 0.02);
}

void ConfigReader::read_padding_token(std::optional<int64_t> fallback) {
  const char* key = "pad_token_id";
  pass_over({key});
  if (fields_.has(key) || (fallback && !model_.source.contains(key))) {
    const int64_t token = fields_.integer(key, -model_.vocabulary, fallback, model_.vocabulary - 1);
    if (token >= model_.vocabulary)
      fields_.fail(key, formatted("is {} by default, which is outside the vocabulary. Give it", token));
    respell(key, token);
    model_.padding_token = (token + model_.vocabulary) % model_.vocabulary;
  }
  model_.structure[key] = model_.padding_token ? Json(*model_.padding_token) : Json();
}

void ConfigReader::read_heads(const char* key, int64_t fallback, const char* alias) {
  AttentionConfig& attention = model_.attention;
  attention.heads = attention.key_value_heads = size(key, fallback, alias);
  if (model_.hidden % attention.heads != 0) {
    fields_.fail(
        key, formatted("{} does not divide the hidden size, which is {}", attention.heads, model_.hidden));
  }
  attention.head_size = attention.value_size = model_.hidden / attention.heads;
  attention.scale = 1 / std::sqrt(attention.head_size);
}

void ConfigReader::read_rope(int64_t channels, const char* theta_key, double theta) {
  pass_over({theta_key});
  model_.rope = rope(rope_fields(fields_), channels, fields_.positive(theta_key, theta), "rope_parameters");
}

void ConfigReader::read_long_rope(int64_t channels, int64_t short_context) {
  pass_over({"rope_theta"});
  model_.rope = rope(rope_fields(fields_), channels, fields_.positive("rope_theta", 1e4), "rope_parameters",
                     short_context);
}

void ConfigReader::respell(const char* key, const Json& value) {
  if (fields_.has(key)) model_.source[key] = value;
}

ModelConfig ConfigReader::finish() {
  if (strict_) fields_.allow_only(known_);
  // An export has these fields, and transformers takes no quoted number.
  for (const std::string_view key : known_) {
    if (!model_.source.contains(key) || key == "transformers_version" || key == "_name_or_path") continue;
    model_.source[key] = without_quotes(model_.source[key]);
  }
  const AttentionConfig& attention = model_.attention;
  const MixtureConfig& mixture = model_.mixture;
  const double tensors = static_cast<double>(model_.layers) * (10 + 3 * mixture.experts);
  const double widest =
      std::max({model_.vocabulary, model_.intermediate, mixture.intermediate, mixture.shared_intermediate,
                attention.heads * (attention.head_size + attention.value_size)});
  const double deepest =
      std::max({model_.hidden, model_.embedding_size, attention.query_rank, attention.key_value_rank});
  if (tensors > kMostTensors || tensors * widest * deepest > kMostParameters)
    fields_.fail("model_type", kBeyondAnyModel);
  return std::move(model_);
}

}  // namespace deepscale
