#include "trainer-image/runtime/models/decoder.h"

#include "trainer-image/runtime/comm/collectives.h"
#include "trainer-image/runtime/models/layers.h"

namespace deepscale {
namespace {

/// For a rank's own positions.
Function optional_linear(const Parts& parts, const std::string& name) {
  if (name.empty()) return [](const torch::Tensor& input, const Pass&) { return input; };
  Linear linear = parts.sharding.linear(name);
  linear.position_shard = parts.tensor_group().rank();
  return linear;
}

Block make_embedding(const Parts& parts) {
  const ModelConfig& config = parts.config;
  const Vocabulary vocabulary = parts.sharding.vocabulary(config.names.embedding);
  const Function project = optional_linear(parts, config.names.project_in);
  const torch::Tensor positions = config.names.positions.empty()
                                      ? torch::Tensor()
                                      : parts.sharding.parameter(config.names.positions + ".weight");
  const Dropout dropout(parts, config.dropout.embedding, config.names.embedding);
  return parts.sharding.block(
      [=, padding = config.padding_token, offset = config.position_offset, scale = config.embedding_scale,
       look_up = parts.operations().embedding](const torch::Tensor& tokens, Pass& pass) {
        torch::Tensor hidden = project(vocabulary.embed(tokens, padding), pass);
        // Rounded to the weights' type, as transformers has it.
        if (scale != 1) hidden = hidden * torch::scalar_tensor(scale, hidden.scalar_type());
        if (positions.defined()) {
          const torch::Tensor added = pass.records
                                          ? look_up(positions, pass.records.positions() + offset, -1)
                                          : positions.narrow(0, offset, pass.whole_length()).unsqueeze(0);
          hidden = hidden + own_sequence_shard(pass.share.of(added), vocabulary.group);
        }
        return dropout(hidden, pass);
      });
}

Layer make_feed_forward(const Parts& parts, int64_t layer) {
  if (parts.config.has_experts(layer)) return make_mixture(parts, layer);
  const TensorNames& names = parts.config.names;
  const Mlp mlp = make_mlp(parts, layer_name(parts.config, layer), names.gate, names.up, names.down);
  return [mlp, group = parts.tensor_group()](const torch::Tensor& input, Pass& pass) {
    return mlp(all_gather_sequence(input, group, pass.length), pass);
  };
}

/// One of a layer's two additions to the residual stream.
struct Branch {
  Norm norm;
  Layer compute;
  Norm output_norm;
  Dropout dropout;

  torch::Tensor operator()(const torch::Tensor& input, Pass& pass) const {
    return dropout(output_norm(compute(input, pass)), pass);
  }
};

Block make_layer(const Parts& parts, int64_t layer) {
  const ModelConfig& config = parts.config;
  const auto branch = [&](const std::string& norm, const auto& make, const std::string& output_norm) {
    const std::string name = layer_name(config, layer) + norm;
    return Branch{Norm(parts, name, config.norm_eps), make(parts, layer),
                  optional_norm(parts, layer_name(config, layer), output_norm),
                  Dropout(parts, config.dropout.residual, name)};
  };
  const Branch attention =
      branch(config.names.attention_norm, make_attention, config.names.attention_output_norm);
  const Branch mlp = branch(config.names.mlp_norm, make_feed_forward, config.names.mlp_output_norm);
  return parts.sharding.block([=, residual = config.residual](const torch::Tensor& input, Pass& pass) {
    if (residual == ModelConfig::Residual::kPostNorm) {
      const torch::Tensor attended = attention.norm.of_stream(input, attention(input, pass)).output;
      return mlp.norm.of_stream(attended, mlp(attended, pass)).output;
    }
    const Normed first = attention.norm.of_stream(input);
    const torch::Tensor attended = attention(first.output, pass);
    const bool is_parallel = residual == ModelConfig::Residual::kParallel;
    const Normed second = mlp.norm.of_stream(first.stream, is_parallel ? torch::Tensor() : attended);
    return (is_parallel ? second.stream + attended : second.stream) + mlp(second.output, pass);
  });
}

}  // namespace

Decoder make_decoder(const ModelConfig& config, ModelSharding& sharding) {
  const TensorNames& names = config.names;
  const Rotary rotary(config.rope);
  const Parts parts{config, sharding, rotary, config.window_rope ? Rotary(*config.window_rope) : rotary};
  std::vector<Block> blocks = {make_embedding(parts)};
  for (int64_t layer = 0; layer < config.layers; ++layer) blocks.push_back(make_layer(parts, layer));

  const Norm norm = optional_norm(parts, "", names.final_norm);
  const Function project = optional_linear(parts, names.project_out);
  const Vocabulary head = sharding.vocabulary(config.tied_embeddings ? names.embedding : names.head);
  blocks.push_back(
      sharding.block([=, loss = parts.operations().head_loss](const torch::Tensor& input, Pass& pass) {
        const torch::Tensor hidden = all_gather_sequence(project(norm(input), pass), head.group, pass.length);
        if (!pass.targets.defined()) return head.logits(hidden);
        const TargetRows rows = rows_with_targets(hidden, pass.targets);
        return loss(head, rows.hidden, rows.targets, pass.loss_gradient);
      }));
  for (Block& block : blocks) block.has_fixed_shape = true;
  blocks.front().is_light = blocks.back().is_light = true;
  return {std::move(blocks), head};
}

}  // namespace deepscale
