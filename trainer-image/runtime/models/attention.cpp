#include "trainer-image/runtime/comm/collectives.h"
#include "trainer-image/runtime/models/layers.h"
#include "trainer-image/runtime/parallel/context.h"

namespace deepscale {
namespace {

using Projection = std::function<Heads(const torch::Tensor&, const Pass&)>;

/// This rank's queries, keys and values, side by side.
Function joined_projection(const Parts& parts, const std::string& prefix) {
  const TensorNames& names = parts.config.names;
  if (names.fused_qkv.empty())
    return parts.sharding.stacked_linear({prefix + names.query, prefix + names.key, prefix + names.value});
  const std::string name = prefix + names.fused_qkv;
  if (!parts.config.transposed || parts.tensor_group().size() == 1) return parts.linear(name);
  // Three runs of columns, which cannot be one tensor of pieces that a checkpoint could name.
  return [thirds = std::array{parts.linear(name, 0), parts.linear(name, 1), parts.linear(name, 2)}](
             const torch::Tensor& input, const Pass& pass) {
    return torch::cat({thirds[0](input, pass), thirds[1](input, pass), thirds[2](input, pass)}, -1);
  };
}

/// Angles may be for all samples laid end to end, which are then rotated as one.
Heads rotate_joined(const Operations& operations, const torch::Tensor& joined, const HeadLayout& layout,
                    const Angles& angles) {
  if (angles.cosines.size(0) == joined.size(1)) return operations.rotate_heads(joined, layout, angles);
  const Heads all = operations.rotate_heads(joined.flatten(0, 1).unsqueeze(0), layout, angles);
  const auto apart = [&](const torch::Tensor& heads) {
    return heads.squeeze(0).unflatten(1, {joined.size(0), -1}).transpose(0, 1);
  };
  return {apart(all.queries), apart(all.keys), apart(all.values)};
}

Projection plain_projection(const Parts& parts, const std::string& prefix, const Rotary& rotary) {
  const AttentionConfig& config = parts.config.attention;
  const int ranks = parts.tensor_group().size();
  const HeadLayout layout{config.heads / ranks, config.key_value_heads / ranks, config.head_size,
                          config.fused_by_head};
  const Function project = joined_projection(parts, prefix);
  const TensorNames& names = parts.config.names;
  if (names.query_norm.empty()) {
    return [=, operations = parts.operations()](const torch::Tensor& input, const Pass& pass) {
      const torch::Tensor joined = project(input, pass);
      if (!rotary.rotates_any()) return layout.views_of(joined);
      return rotate_joined(operations, joined, layout, rotary.angles_for(pass, input.device()));
    };
  }
  const Norm query_norm = optional_norm(parts, prefix, names.query_norm);
  const Norm key_norm = optional_norm(parts, prefix, names.key_norm);
  return [=, rotate = parts.operations().rotate](const torch::Tensor& input, const Pass& pass) {
    const Heads heads = layout.views_of(project(input, pass));
    const auto prepared = [angles = rotary.angles_for(pass, input.device()), rotate](
                              const Norm& norm, const torch::Tensor& own) {
      return rotate(norm(own.transpose(1, 2)).transpose(1, 2), angles);
    };
    // The values are copied, so that attention does not keep the joined tensor.
    return Heads{prepared(query_norm, heads.queries), prepared(key_norm, heads.keys),
                 heads.values.transpose(1, 2).contiguous().transpose(1, 2)};
  };
}

/// A projection down to a few channels, which every rank computes whole, a norm, and one up to the rank's
/// heads.
struct Bottleneck {
  Linear down;
  Norm norm;
  Linear up;
};

/// With the heads of a position side by side, as their gradients are.
torch::Tensor join_channels(const torch::Tensor& first, const torch::Tensor& second) {
  return torch::cat({first.transpose(1, 2), second.transpose(1, 2)}, -1).transpose(1, 2);
}

Projection latent_projection(const Parts& parts, const std::string& prefix) {
  constexpr double kLatentNormEps = 1e-6;  // transformers ignores rms_norm_eps here
  const AttentionConfig config = parts.config.attention;
  const auto bottleneck = [&](const char* down, const char* norm, const char* up) {
    return Bottleneck{parts.linear(prefix + down), Norm(parts, prefix + norm, kLatentNormEps),
                      parts.linear(prefix + up)};
  };
  Function query;
  if (config.query_rank > 0) {
    query = [q = bottleneck("q_a_proj", "q_a_layernorm", "q_b_proj")](const torch::Tensor& input,
                                                                      const Pass& pass) {
      return q.up(q.norm(q.down(input, pass)), pass);
    };
  } else {
    query = parts.linear(prefix + parts.config.names.query);
  }
  const Bottleneck kv = bottleneck("kv_a_proj_with_mqa", "kv_a_layernorm", "kv_b_proj");
  const int64_t rotary_size = 2 * std::ssize(parts.config.rope.frequencies);
  const int64_t still = config.head_size - rotary_size;
  return [=, table = parts.rotary, rotate = parts.operations().rotate](const torch::Tensor& input,
                                                                       const Pass& pass) {
    const auto rotary = [&](const torch::Tensor& heads) {
      return rotate(heads, table.angles_for(pass, input.device()));
    };
    const auto queries =
        by_head(query(input, pass), config.head_size).split_with_sizes({still, rotary_size}, -1);
    const auto latent = kv.down(input, pass).split_with_sizes({config.key_value_rank, rotary_size}, -1);
    const auto keys_and_values = by_head(kv.up(kv.norm(latent[0]), pass), still + config.value_size)
                                     .split_with_sizes({still, config.value_size}, -1);
    const torch::Tensor shared_key = rotary(latent[1].unsqueeze(1)).expand_as(queries[1]);
    return Heads{join_channels(queries[0], rotary(queries[1])), join_channels(keys_and_values[0], shared_key),
                 keys_and_values[1]};
  };
}

}  // namespace

Layer make_attention(const Parts& parts, int64_t layer) {
  const AttentionConfig& config = parts.config.attention;
  const Group& group = parts.tensor_group();
  const std::string prefix = layer_name(parts.config, layer) + parts.config.names.attention + ".";
  const int64_t window = parts.config.window_of(layer);
  const Projection project =
      config.key_value_rank > 0
          ? latent_projection(parts, prefix)
          : plain_projection(parts, prefix, window > 0 ? parts.window_rotary : parts.rotary);
  const double scale = config.scale / (config.scale_by_layer ? layer + 1 : 1);
  const Dropout dropout(parts, parts.config.dropout.attention, prefix);
  const Linear output = parts.linear(prefix + parts.config.names.attention_output);
  return [=, context = parts.sharding.mesh().context, attend = parts.operations().attention](
             const torch::Tensor& input, Pass& pass) {
    const Heads heads = project(all_gather_sequence(input, group, pass.length), pass);
    const AttentionSpec spec{scale, window < pass.whole_length() ? window : 0,
                             dropout.mask_of_heads(pass, heads.queries.size(1)), pass.records};
    const torch::Tensor attended =
        pass.share ? attend_across(context, pass.share, attend, heads, spec) : attend(heads, spec);
    return output(attended.transpose(1, 2).flatten(2), pass);
  };
}

}  // namespace deepscale
