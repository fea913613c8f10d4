#include "core/model/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/format.h"
#include "core/job/fields.h"

namespace deepscale {
namespace {

// Far above any real model, and low enough that no product of sizes overflows.
constexpr int64_t kMostChannels = 1 << 20;
constexpr int64_t kMostLayers = 4096;
constexpr int64_t kMostTokens = 1 << 24;

/// transformers 4 writes `rope_theta` and `rope_scaling`; 5 writes both into `rope_parameters`.
Fields rope_fields(const Fields& config) {
  return config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

RopeConfig parse_rope(const Fields& config, int64_t context) {
  const Fields fields = rope_fields(config);
  config.refuse_unbuilt("partial_rotary_factor", 1);
  fields.refuse_unbuilt("partial_rotary_factor", 1);
  RopeConfig rope;
  rope.theta = fields.positive("rope_theta", config.positive("rope_theta", rope.theta));
  const char* type_key = fields.has("rope_type") ? "rope_type" : "type";
  rope.type = fields.text(type_key, rope.type);
  if (rope.type == "default") return rope;
  if (rope.type != "linear" && rope.type != "llama3") {
    fields.fail(type_key, formatted("{} is not built yet. Use default, linear or llama3", rope.type));
  }
  rope.factor = fields.positive("factor");
  if (rope.type == "linear") return rope;
  rope.low_frequency_factor = fields.positive("low_freq_factor");
  rope.high_frequency_factor = fields.positive("high_freq_factor");
  if (rope.high_frequency_factor <= rope.low_frequency_factor) {
    fields.fail("high_freq_factor", "must be above low_freq_factor");
  }
  rope.original_context = fields.integer("original_max_position_embeddings", 1, context);
  return rope;
}

void parse_heads(const Fields& fields, ModelConfig& model) {
  model.heads = fields.integer("num_attention_heads", 1, 32, kMostLayers);
  if (model.hidden % model.heads != 0) {
    fields.fail("num_attention_heads",
                formatted("{} does not divide hidden_size, which is {}", model.heads, model.hidden));
  }
  model.key_value_heads = fields.integer("num_key_value_heads", 1, model.heads);
  if (model.heads % model.key_value_heads != 0) {
    fields.fail("num_key_value_heads", formatted("{} does not divide num_attention_heads, which is {}",
                                                 model.key_value_heads, model.heads));
  }
  model.head_size = fields.integer("head_dim", 1, model.hidden / model.heads, kMostLayers);
  if (model.head_size % 2 != 0) {
    fields.fail("head_dim", formatted("is {} (hidden_size over num_attention_heads unless given), but rotary "
                                      "embeddings need an even number",
                                      model.head_size));
  }
}

}  // namespace

ModelConfig parse_model_config(const Json& config, const std::string& path) {
  const Fields fields(config, path);
  if (const std::string type = fields.text("model_type"); type != "llama") {
    fields.fail("model_type", formatted("{} is not built yet. The trainer knows the llama family", type));
  }
  fields.refuse_unbuilt("hidden_act", "silu");
  fields.refuse_unbuilt("attention_dropout", 0);
  fields.refuse_unbuilt("rope_interleaved", false);
  fields.refuse_unbuilt("quantization_config");
  fields.refuse_unbuilt("auto_map");

  ModelConfig model;
  model.vocabulary = fields.integer("vocab_size", 1, 32000, kMostTokens);
  model.hidden = fields.integer("hidden_size", 1, 4096, kMostChannels);
  model.intermediate = fields.integer("intermediate_size", 1, 11008, kMostChannels);
  model.layers = fields.integer("num_hidden_layers", 1, 32, kMostLayers);
  parse_heads(fields, model);
  model.context = fields.integer("max_position_embeddings", 1, 2048);
  model.norm_eps = fields.positive("rms_norm_eps", 1e-6);
  model.initializer_range = fields.non_negative("initializer_range", 0.02);
  model.attention_bias = fields.flag("attention_bias", false);
  model.mlp_bias = fields.flag("mlp_bias", false);
  model.tied_embeddings = fields.flag("tie_word_embeddings", false);
  if (fields.has("pad_token_id")) {
    const int64_t token = fields.integer("pad_token_id", -model.vocabulary, {}, model.vocabulary - 1);
    model.padding_token = token < 0 ? token + model.vocabulary : token;
  }
  model.rope = parse_rope(fields, model.context);
  model.source = config;
  return model;
}

ModelConfig parse_inline_model(const Json& config) {
  const std::string path = "spec.train.model";
  Json typed = config;
  typed.emplace("model_type", "llama");
  const Fields fields(typed, path);
  if (fields.text("model_type") == "llama") {
    fields.allow_only({"model_type", "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers",
                       "num_attention_heads", "num_key_value_heads", "head_dim", "max_position_embeddings",
                       "hidden_act", "rms_norm_eps", "initializer_range", "attention_bias", "mlp_bias",
                       "attention_dropout", "tie_word_embeddings", "rope_theta", "rope_scaling",
                       "rope_parameters", "rope_interleaved", "partial_rotary_factor", "pad_token_id",
                       // These only pass through to the exported config.
                       "bos_token_id", "eos_token_id", "architectures", "dtype", "torch_dtype", "use_cache",
                       "pretraining_tp", "transformers_version", "transformers.js_config", "is_llama_config",
                       "_name_or_path"});
    rope_fields(fields).allow_only({"rope_type", "type", "rope_theta", "factor", "low_freq_factor",
                                    "high_freq_factor", "original_max_position_embeddings",
                                    "partial_rotary_factor"});
  }
  return parse_model_config(typed, path);
}

Json canonical_fields(const ModelConfig& config) {
  Json rope = {{"rope_type", config.rope.type}, {"rope_theta", config.rope.theta}};
  if (config.rope.type != "default") rope["factor"] = config.rope.factor;
  if (config.rope.type == "llama3") {
    rope["low_freq_factor"] = config.rope.low_frequency_factor;
    rope["high_freq_factor"] = config.rope.high_frequency_factor;
    rope["original_max_position_embeddings"] = config.rope.original_context;
  }
  return {{"model_type", "llama"},
          {"vocab_size", config.vocabulary},
          {"hidden_size", config.hidden},
          {"intermediate_size", config.intermediate},
          {"num_hidden_layers", config.layers},
          {"num_attention_heads", config.heads},
          {"num_key_value_heads", config.key_value_heads},
          {"head_dim", config.head_size},
          {"rms_norm_eps", config.norm_eps},
          {"attention_bias", config.attention_bias},
          {"mlp_bias", config.mlp_bias},
          {"tie_word_embeddings", config.tied_embeddings},
          {"pad_token_id", config.padding_token ? Json(*config.padding_token) : Json()},
          {"rope_parameters", rope}};
}

std::vector<double> rope_frequencies(const ModelConfig& config) {
  const RopeConfig& rope = config.rope;
  std::vector<double> frequencies;
  for (int64_t channel = 0; channel < config.head_size; channel += 2) {
    const double frequency = std::pow(rope.theta, -static_cast<double>(channel) / config.head_size);
    // Llama 3 keeps the channels that turn often within the original context, slows the others by
    // `factor`, and blends between the two.
    double kept = 0;
    if (rope.type == "llama3") {
      const double turns = rope.original_context * frequency / (2 * std::numbers::pi);
      kept = std::clamp(
          (turns - rope.low_frequency_factor) / (rope.high_frequency_factor - rope.low_frequency_factor), 0.0,
          1.0);
    }
    frequencies.push_back(frequency * (kept + (1 - kept) / rope.factor));
  }
  return frequencies;
}

}  // namespace deepscale
