#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/json.h"

namespace deepscale {

struct RopeConfig {
  std::string type = "default";  ///< Or "linear", "llama3".
  double theta = 10000;
  double factor = 1;
  double low_frequency_factor = 0;
  double high_frequency_factor = 0;
  int64_t original_context = 0;
};

/// A decoder of the llama family. Defaults and meanings are those of transformers' LlamaConfig.
struct ModelConfig {
  int64_t vocabulary = 0;
  int64_t hidden = 0;
  int64_t intermediate = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t key_value_heads = 0;
  int64_t head_size = 0;
  int64_t context = 0;
  double norm_eps = 0;
  double initializer_range = 0;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool tied_embeddings = false;
  std::optional<int64_t> padding_token;  ///< Its embedding starts at zero and gets no gradient from lookups.
  RopeConfig rope;
  Json source;  ///< The config as it was given, with the fields that only transformers reads.
};

/// Reads a config.json as transformers 4 or 5 writes it. `path` starts each field's name in errors.
/// Throws InputError, also for an option that would change the result and is not built.
ModelConfig parse_model_config(const Json& config, const std::string& path);

/// The same for a config inside a job, where an unknown field is a mistake and `model_type` may be left out.
ModelConfig parse_inline_model(const Json& config);

/// The fields that decide what the model computes, under their config.json names and in one spelling.
Json canonical_fields(const ModelConfig& config);

/// The angle by which each pair of a head's channels turns from one position to the next.
std::vector<double> rope_frequencies(const ModelConfig& config);

}  // namespace deepscale
