#include "lib/planner/activations.h"

#include <algorithm>

#include "lib/training/attention_workspace.h"
#include "lib/training/loss_chunk.h"

namespace deepscale::planner {
namespace {

/// Each method gives bytes for one token on one rank.
class TokenBytes {
 public:
  TokenBytes(const ModelConfig& model, const Workload& work)
      : model_(model),
        work_(work),
        element_(work.element_bytes()),
        tensor_(work.layout.tensor),
        stream_(model.hidden / work.sequence_split()) {}

  Activations embedding() const {
    const double saved = dropout_mask(model_.dropout.embedding) +
                         (model_.names.project_in.empty() ? 0 : narrow_stream() * element_);
    return {0, saved, model_.hidden * element_};
  }

  Activations layer(bool has_experts) const {
    const double input = stream_ * element_;
    // The first norm's input is the block's, and is the second's too where the branches are parallel.
    const double second_input =
        model_.residual == ModelConfig::Residual::kParallel || norm_copies_input() ? 0 : input;
    const double branches = 2 * (norm(stream_) + projection_input() + dropout_mask(model_.dropout.residual));
    const double mlp_width = has_experts ? model_.mixture.shared_intermediate : model_.intermediate;
    const double saved = input + second_input + branches + output_norms() + attention() + mlp(mlp_width) +
                         (has_experts ? mixture() : 0) + adapters(has_experts);
    const double gradients = mlp_gradients(mlp_width);
    // Fused, all experts take each step of the backward pass together.
    const double of_row =
        2 * model_.hidden * element_ + (is_fused() ? mlp_gradients(model_.mixture.intermediate) : 0);
    const double routed = has_experts ? routed_rows() * of_row : 0;
    // A tensor group's collective has all positions in its input or its output, and in a copy of that.
    const double exchanged = tensor_ > 1 ? 2 * model_.hidden * element_ : 0;
    return {
        input, saved,
        2 * input + exchanged + std::max({gradients, routed, attention_workspace() + gathered_context()})};
  }

  Activations head() const {
    const double logits = model_.vocabulary / tensor_;
    const double input = stream_ * element_;
    const double projected = model_.names.project_out.empty() ? 0 : narrow_stream() * element_;
    const double saved = input + norm(stream_) + projected + projection_input();
    if (!is_fused()) return {input, saved + logits * element_, logits * work_.engine.loss_bytes};
    const double in_chunk = std::min(1.0, tokens_in_loss_chunk(work_.on_cpu) / work_.tokens());
    return {input, saved, (model_.hidden + logits * in_chunk) * element_};
  }

 private:
  bool is_gated() const { return model_.is_gated(); }
  bool is_fused() const { return work_.engine.has_fused_operations; }
  bool is_norm_fused() const {
    return !model_.rms_norm || is_fused() || (work_.engine.fuses_norm && !work_.on_cpu);
  }
  bool norm_copies_input() const { return !is_norm_fused() && element_ < 4; }
  double narrow_stream() const { return model_.embedding_size / work_.sequence_split(); }
  double dropout_mask(double rate) const { return rate > 0 && !is_fused() ? stream_ : 0; }
  double routed_rows() const { return model_.mixture.per_token * work_.expert_capacity; }

  /// Beside its input and output. Unfused, it keeps the scaled values and an fp32 copy of a 16-bit input.
  double norm(double width) const { return is_norm_fused() ? 0 : width * (norm_copies_input() ? 8 : 4); }

  double output_norms() const {
    return model_.names.mlp_output_norm.empty() ? 0 : 2 * (stream_ * element_ + norm(stream_));
  }

  /// Each keeps what its first matrix gives. A layer has up to seven, and an expert three.
  double adapters(bool has_experts) const {
    return work_.lora ? work_.lora->rank * element_ * (7 + (has_experts ? 3 * routed_rows() : 0)) : 0;
  }

  /// A norm's output, as the matrices after it keep it: gathered, or the rank's own positions.
  double projection_input() const {
    if (work_.recomputes_elementwise) return 0;
    return (work_.engine.gathers_inputs_again ? stream_ : model_.hidden) * element_;
  }

  double attention() const {
    const AttentionConfig& attention = model_.attention;
    const double heads = attention.heads / tensor_;
    const double width = attention.head_size + attention.value_size;
    const double latent = attention.key_value_rank + attention.query_rank;
    const double normed_heads = model_.names.query_norm.empty()
                                    ? 0
                                    : (heads + attention.key_value_heads / tensor_) * attention.head_size;
    const double inner_norms = norm(latent + normed_heads) + (2 * latent + normed_heads) * element_;
    const double output = heads * attention.value_size * element_;
    const double scores = heads * work_.sequence_length;
    // ATen has no kernel for this. It repeats keys and values for every head, and keeps the weights.
    if (work_.on_cpu && !is_fused() && attention.head_size != attention.value_size)
      return inner_norms + heads * (attention.head_size + width) * 4 + output + scores * 4;
    const double keys_and_values = std::max(1.0, attention.key_value_heads / tensor_) * width;
    // A CPU's kernel lays its output out like the rotated queries, so the next matrix needs a copy.
    const double outputs = work_.on_cpu && !is_fused() && !model_.rope.frequencies.empty() ? 2 : 1;
    return inner_norms + (heads * attention.head_size + keys_and_values) * element_ + outputs * output;
  }

  double attention_workspace() const {
    if (!is_fused() || work_.on_cpu || element_ == 4) return 0;
    const double of_head = attention_workspace_of_head(work_.sequence_length);
    const double heads = work_.micro_batch_size * model_.attention.heads / tensor_;
    return std::min<double>(heads * of_head, kAttentionWorkspaceLimit) / work_.tokens();
  }

  /// The keys and values of the whole sequence, and their gradients as the backward pass adds them up.
  double gathered_context() const {
    constexpr double kCopies = 4;
    const AttentionConfig& attention = model_.attention;
    const double width = attention.key_value_heads / tensor_ * (attention.head_size + attention.value_size);
    return work_.layout.context == 1 ? 0 : kCopies * work_.layout.context * width * element_;
  }

  double mlp(double width) const {
    const double plain = model_.activation == Activation::kRelu ? 1 : 2;
    const double all = is_gated() ? work_.engine.gated_mlp_tensors : plain;
    const double inputs = is_gated() ? 2 : 1;
    return (work_.recomputes_elementwise || is_fused() ? inputs : all) * width / tensor_ * element_;
  }

  double mlp_gradients(double width) const {
    return ((is_gated() ? 2 : 1) + (is_fused() ? 1 : 0)) * width / tensor_ * element_;
  }

  /// The router works in fp32. A token is copied to each of its experts, and each result is kept to be
  /// weighed.
  double mixture() const {
    const MixtureConfig& mixture = model_.mixture;
    const double router = (element_ < 4 ? model_.hidden * 4 : 0) + mixture.experts * 4;
    const double rows_here = work_.expert_tensor > 0 ? work_.expert_tensor / tensor_ : 1;
    return router + routed_rows() * (2 * model_.hidden * element_ * rows_here + mlp(mixture.intermediate));
  }

  const ModelConfig& model_;
  const Workload& work_;
  double element_;
  double tensor_;
  double stream_;  // the channels of the residual stream that fall to a rank
};

}  // namespace

PerBlock<Activations> activations_of(const ModelConfig& model, const Workload& work) {
  const TokenBytes bytes(model, work);
  const auto scaled = [tokens = work.tokens()](const Activations& each) {
    return Activations{each.input * tokens, each.saved * tokens, each.working * tokens};
  };
  return {scaled(bytes.embedding()), scaled(bytes.layer(false)), scaled(bytes.layer(true)),
          scaled(bytes.head())};
}

}  // namespace deepscale::planner
