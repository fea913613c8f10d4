#pragma once

#include <optional>
#include <set>
#include <string>

#include "lib/base/json.h"
#include "lib/model/activation.h"
#include "lib/model/rope.h"

namespace deepscale {

/// What a family calls its tensors in a Hugging Face checkpoint, without ".weight". A part that the model
/// lacks has no name. Those from `attention_norm` on follow a layer's prefix.
struct TensorNames {
  std::string architecture;  ///< transformers' class.
  std::string base;          ///< The prefix that files saved from the headless model leave out.
  std::string embedding, positions, project_in, layers, final_norm, project_out, head;
  std::string attention_norm, attention, query, key, value, fused_qkv, attention_output;
  std::string query_norm, key_norm;  ///< Of each head, before it is rotated.
  std::string mlp_norm, gate, up, down;
  std::string attention_output_norm, mlp_output_norm;  ///< Of what a branch adds to the residual stream.
  std::string mixture, expert_gate, expert_up, expert_down;
};

struct AttentionConfig {
  int64_t heads = 0;
  int64_t key_value_heads = 0;
  int64_t head_size = 0;  ///< Of queries and keys.
  int64_t value_size = 0;
  bool bias = false;
  bool output_bias = false;
  bool fused_by_head = false;  ///< A fused projection is q k v for each head, not all q, all k, all v.
  double scale = 0;
  bool scale_by_layer = false;
  int64_t window = 0;             ///< How far back a token sees; 0 for all the way.
  std::set<int64_t> full_layers;  ///< Those that see all the way, whatever the window.
  /// Latent attention projects keys and values, and perhaps queries, through these few channels.
  int64_t key_value_rank = 0;
  int64_t query_rank = 0;
};

struct MixtureConfig {
  int64_t experts = 0;  ///< 0 for a dense model.
  int64_t per_token = 0;
  int64_t intermediate = 0;
  int64_t shared_intermediate = 0;
  std::set<int64_t> dense_layers;  ///< Those that have no experts.
  int64_t groups = 1;              ///< A token's experts come from `groups_per_token` of these.
  int64_t groups_per_token = 1;
  bool normalize = false;  ///< Whether a token's weights are scaled to a sum of 1.
  double output_scale = 1;
  double loss_coefficient = 0;  ///< Of experts * sum over them of (choices per token * mean probability).
};

struct DropoutConfig {
  double embedding = 0;
  double attention = 0;
  double residual = 0;
};

/// The one decoder that covers every family in families/. Defaults and meanings are those of transformers.
struct ModelConfig {
  enum class Residual { kPreNorm, kPostNorm, kParallel };

  TensorNames names;
  int64_t vocabulary = 0;
  int64_t hidden = 0;
  int64_t embedding_size = 0;
  int64_t intermediate = 0;
  int64_t layers = 0;
  int64_t context = 0;
  int64_t position_offset = 0;  ///< Of the first row in use among learned positions.
  AttentionConfig attention;
  RopeConfig rope;
  std::optional<RopeConfig> window_rope;  ///< Where the layers with a window have another.
  MixtureConfig mixture;
  DropoutConfig dropout;
  Residual residual = Residual::kPreNorm;
  Activation activation = Activation::kSilu;
  bool rms_norm = true;  ///< Else LayerNorm.
  double norm_eps = 0;
  double gain_offset = 0;  ///< A norm's gain is its weight plus this.
  double embedding_scale = 1;
  bool mlp_bias = false;
  bool has_fused_gate = false;  ///< The matrix `up` holds the gate's rows and then its own.
  bool transposed = false;      ///< The layers' matrices are stored as [inputs, outputs].
  bool tied_embeddings = false;
  std::optional<int64_t> padding_token;  ///< Its embedding starts at zero and gets no gradient from lookups.
  double deviation = 0;                  ///< Of random weights.
  double output_deviation = 0;           ///< The same for those that write to the residual stream.

  Json source;     ///< The config as it was given, with the fields that only transformers reads.
  Json structure;  ///< The fields that make it this model, with their defaults and in one spelling.
  Json noise;      ///< The same for those that only act in training: dropout and the router's loss.

  bool has_experts(int64_t layer) const {
    return mixture.experts > 0 && !mixture.dense_layers.contains(layer);
  }
  int64_t mixture_layers() const {
    return mixture.experts > 0 ? layers - std::ssize(mixture.dense_layers) : 0;
  }
  int64_t window_of(int64_t layer) const {
    return attention.full_layers.contains(layer) ? 0 : attention.window;
  }
  bool is_gated() const { return has_fused_gate || !names.gate.empty(); }
};

/// Reads a config.json as transformers 4 or 5 writes it. Throws InputError, also for an option that would
/// change the result and is not built.
ModelConfig parse_model_config(const Json& config);

/// The same for a config inside a job, where an unknown field is a mistake and `model_type` may be left out.
ModelConfig parse_inline_model(const Json& config);

}  // namespace deepscale
