#pragma once

#include "core/model/shapes.h"
#include "deepscale/model/block.h"

namespace deepscale {

/// All that training keeps for one block's parameters, in four flat fp32 buffers of one layout. Making it
/// turns the parameters and their gradients into views of those, so one collective or one optimizer call
/// serves a whole block. Everything starts at zero, and the padding stays so.
struct BlockState {
  /// Each parameter starts at a multiple of this many elements, which keeps vector loads aligned.
  static constexpr int64_t kAlignment = 64;
  static constexpr int64_t kBytesPerParameter = 4 * sizeof(float);

  struct Slot {
    std::string name;
    Shape shape;
    int64_t offset;

    torch::Tensor view_of(const torch::Tensor& buffer) const {
      return buffer.narrow(0, offset, element_count(shape)).view(shape);
    }
  };

  /// There must be at least one parameter.
  explicit BlockState(std::vector<Parameter> parameters);

  std::vector<Slot> slots;
  int64_t decayed = 0;  ///< The elements before this take weight decay: those of all but 1-D tensors.
  torch::Tensor weights;
  torch::Tensor gradients;
  torch::Tensor first_moments;
  torch::Tensor second_moments;
};

}  // namespace deepscale
