#include "trainer-image/runtime/comm/saved_value.h"
#include "trainer-image/runtime/ops/fused.h"

namespace deepscale::fused {
namespace {

Tensor dropped(const Tensor& given, const DropoutMask& mask) {
  const Tensor input = given.contiguous();
  Tensor output = torch::empty_like(input);
  launch_like<kernels::ApplyDropout>(input, input.size(0) * input.size(1), Elements{input}, Elements{output},
                                     kernels::noise_of(mask.seed, mask.rate), mask.offsets[0],
                                     mask.offsets[1], mask.gap.begin, mask.gap.size(), mask.offsets[2],
                                     input.size(1), input.size(2));
  return output;
}

struct HashedDropout : torch::autograd::Function<HashedDropout> {
  static Tensor forward(Context* context, const Tensor& input, const DropoutMask& mask) {
    save_value(context, mask);
    return dropped(input, mask);
  }

  static Gradients backward(Context* context, const Gradients& given) {
    return {dropped(given[0], saved_value<DropoutMask>(context)), {}};
  }
};

}  // namespace

Tensor dropout(const Tensor& input, const DropoutMask& mask) { return HashedDropout::apply(input, mask); }

}  // namespace deepscale::fused
