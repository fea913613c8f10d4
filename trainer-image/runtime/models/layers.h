#pragma once

// The decoder's parts, each written once for every layout. Unless it says otherwise, a part takes and returns
// [batch, this rank's positions, hidden].

#include "lib/model/config.h"
#include "trainer-image/runtime/models/rotary.h"
#include "trainer-image/runtime/parallel/tensor.h"

namespace deepscale {

using Layer = Block::Forward;
using Function = std::function<torch::Tensor(const torch::Tensor&, const Pass&)>;

/// What the parts are made from.
struct Parts {
  const ModelConfig& config;
  ModelSharding& sharding;
  Rotary rotary;
  Rotary window_rotary;  ///< Of the layers with a window.

  const Group& tensor_group() const { return sharding.mesh().tensor; }
  const Operations& operations() const { return sharding.mesh().operations; }
  Linear linear(const std::string& name, int part = ModelSharding::kAllParts) const {
    return sharding.linear(name, config.transposed, part);
  }
};

/// Masks that depend on the seed, the step, the sample and the place in the model alone.
class Dropout {
 public:
  Dropout(const Parts& parts, double rate, const std::string& place);

  torch::Tensor operator()(const torch::Tensor& hidden, const Pass& pass) const;

  /// For attention, of whose heads each rank of the tensor group has `own`.
  DropoutMask mask_of_heads(const Pass& pass, int64_t own) const;

 private:
  double rate_;
  uint64_t place_;
  int tensor_rank_;
  decltype(Operations::dropout) drop_;
};

class Norm {
 public:
  Norm() = default;  ///< Only for `operator()`, and changes nothing.
  Norm(const Parts& parts, const std::string& name, double eps);

  torch::Tensor operator()(const torch::Tensor& input) const {
    return norm_ ? of_stream(input).output : input;
  }

  /// For the residual stream, to which `addend` is added first if it is defined.
  Normed of_stream(const torch::Tensor& stream, const torch::Tensor& addend = {}) const {
    return norm_(stream, addend, weights_, spec_);
  }

 private:
  Weights weights_;
  NormSpec spec_{};
  decltype(Operations::norm) norm_ = nullptr;
};

/// The norm of that name after `prefix`, or none if the name is empty.
Norm optional_norm(const Parts& parts, const std::string& prefix, const std::string& name);

struct Mlp {
  Linear inner;  ///< The gate, if there is one, and the projection up.
  Linear down;
  Activation activation;

  /// It takes all positions. `other_term`, if defined, joins its own before the sum over the tensor group.
  torch::Tensor operator()(const torch::Tensor& input, const Pass& pass,
                           const torch::Tensor& other_term = {}) const;
};

/// `gate` may be empty.
Mlp make_mlp(const Parts& parts, const std::string& prefix, const std::string& gate, const std::string& up,
             const std::string& down);

Layer make_attention(const Parts& parts, int64_t layer);
Layer make_mixture(const Parts& parts, int64_t layer);

}  // namespace deepscale
