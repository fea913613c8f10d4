#pragma once

// What Llama shares with its descendants.

#include "lib/model/families/families.h"

namespace deepscale {

/// What a family's config class in transformers takes for a field that is left out.
struct TrunkDefaults {
  int64_t vocabulary = 32000;
  int64_t hidden = 4096;
  int64_t intermediate = 11008;
  int64_t layers = 32;
  int64_t heads = 32;
  int64_t context = 2048;
  double norm_eps = 1e-6;
  bool tied_embeddings = false;
  std::optional<int64_t> padding_token;
  const char* activation_key = "hidden_act";
  const char* activation = "silu";
  bool has_partial_rope = false;
};

/// The tensors' names, the sizes, RMSNorm and the gated MLP.
void read_llama_trunk(ConfigReader& in, const char* architecture, const TrunkDefaults& defaults);

/// Heads of queries that share their keys and values. Both are defaults, and 0 follows from the queries'
/// heads.
void read_grouped_attention(ConfigReader& in, int64_t key_value_heads, int64_t head_size = 0);

/// Qwen's window, which needs `use_sliding_window`. With `by_layer` the first layers see all the way.
void read_optional_window(ConfigReader& in, bool by_layer);

/// Needs the mixture's experts and groups.
void read_experts_per_token(ConfigReader& in, std::optional<int64_t> fallback);

struct TrunkSizes {
  int hidden, intermediate, layers, heads, key_value_heads;
};

/// With the other fields of `shared`, and then those of `own`. Both are JSON.
Preset trunk_preset(std::string_view name, const TrunkSizes& sizes, std::string_view shared,
                    std::string_view own = "{}");

}  // namespace deepscale
