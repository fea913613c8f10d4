#include "trainer-image/runtime/comm/saved_value.h"
#include "trainer-image/runtime/ops/fused.h"

namespace deepscale::fused {
namespace {

enum class Way { kForward, kBackward };

/// Without tables it only copies.
void rotate_into(const Tensor& output, const Tensor& given, const Angles& angles, Way way) {
  const Tensor input = given.stride(3) == 1 ? given : given.contiguous();
  const auto strides = [](const Tensor& heads) {
    return kernels::HeadStrides{heads.stride(0), heads.stride(1), heads.stride(2)};
  };
  const bool back = way == Way::kBackward;
  launch_like<kernels::Rotate>(input, input.size(0) * input.size(2), Elements{input}, Elements{output},
                               Elements{angles.cosines}, Elements{angles.sines}, strides(input),
                               strides(output), input.size(2), input.size(1), input.size(3),
                               angles.cosines.defined() ? angles.cosines.size(1) : 0,
                               angles.is_adjacent && !back, angles.is_adjacent && back, back ? -1 : 1);
}

Tensor rotated(const Tensor& input, const Angles& angles, Way way) {
  Tensor output = empty_heads(input, input.size(3));
  rotate_into(output, input, angles, way);
  return output;
}

struct Rotation : torch::autograd::Function<Rotation> {
  static Tensor forward(Context* context, const Tensor& input, const Angles& angles) {
    save_value(context, angles);
    return rotated(input, angles, Way::kForward);
  }

  static Gradients backward(Context* context, const Gradients& given) {
    return {rotated(given[0], saved_value<Angles>(context), Way::kBackward), {}};
  }
};

/// The values are copied, so that attention does not keep the joined tensor. The three gradients are written
/// side by side as they are turned back.
struct JoinedRotation : torch::autograd::Function<JoinedRotation> {
  struct Saved {
    HeadLayout layout;
    Angles angles;
    std::vector<int64_t> shape;
  };

  static std::vector<Tensor> forward(Context* context, const Tensor& joined, const HeadLayout& layout,
                                     const Angles& angles) {
    save_value(context, Saved{layout, angles, joined.sizes().vec()});
    const Heads heads = layout.views_of(joined);
    return {rotated(heads.queries, angles, Way::kForward), rotated(heads.keys, angles, Way::kForward),
            rotated(heads.values, {}, Way::kForward)};
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const auto& [layout, angles, shape] = saved_value<Saved>(context);
    const Tensor gradient = torch::empty(shape, given[0].options());
    const Heads places = layout.views_of(gradient);
    rotate_into(places.queries, given[0], angles, Way::kBackward);
    rotate_into(places.keys, given[1], angles, Way::kBackward);
    rotate_into(places.values, given[2], {}, Way::kBackward);
    return {gradient, {}, {}};
  }
};

}  // namespace

Tensor rotate(const Tensor& input, const Angles& angles) { return Rotation::apply(input, angles); }

Heads rotate_heads(const Tensor& joined, const HeadLayout& layout, const Angles& angles) {
  const std::vector<Tensor> heads = JoinedRotation::apply(joined, layout, angles);
  return {heads[0], heads[1], heads[2]};
}

}  // namespace deepscale::fused
