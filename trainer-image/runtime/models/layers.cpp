#include "trainer-image/runtime/models/layers.h"

#include "lib/base/random.h"

namespace deepscale {

Dropout::Dropout(const Parts& parts, double rate, const std::string& place)
    : rate_(rate),
      place_(random_stream(0, place)),
      tensor_rank_(parts.tensor_group().rank()),
      drop_(parts.operations().dropout) {}

DropoutMask Dropout::mask_of_heads(const Pass& pass, int64_t own) const {
  const DropoutMask mask = pass.dropout_mask(rate_, place_, 0);
  return {mask.rate, mask.seed, {pass.first_sample, tensor_rank_ * own}};
}

torch::Tensor Dropout::operator()(const torch::Tensor& hidden, const Pass& pass) const {
  const DropoutMask own = pass.dropout_mask(rate_, place_, tensor_rank_ * hidden.size(1));
  return own.rate > 0 ? drop_(hidden, own) : hidden;
}

Norm::Norm(const Parts& parts, const std::string& name, double eps)
    : weights_{parts.sharding.parameter(name + ".weight"),
               parts.config.rms_norm ? torch::Tensor() : parts.sharding.parameter(name + ".bias")},
      spec_{eps, parts.config.gain_offset},
      norm_(parts.operations().norm) {}

Norm optional_norm(const Parts& parts, const std::string& prefix, const std::string& name) {
  return name.empty() ? Norm() : Norm(parts, prefix + name, parts.config.norm_eps);
}

torch::Tensor Mlp::operator()(const torch::Tensor& input, const Pass& pass,
                              const torch::Tensor& other_term) const {
  torch::Tensor term =
      down.operations.activated_linear(inner(input, pass), activation, down.weights_for(input, pass));
  if (other_term.defined()) term = term + other_term;
  return down.summed_over.size() == 1 ? term : down.finish(term);
}

Mlp make_mlp(const Parts& parts, const std::string& prefix, const std::string& gate, const std::string& up,
             const std::string& down) {
  return {
      gate.empty() ? parts.linear(prefix + up) : parts.sharding.stacked_linear({prefix + gate, prefix + up}),
      parts.linear(prefix + down), parts.config.activation};
}

}  // namespace deepscale
