#include "deepscale/operations/fused.h"
#include "deepscale/operations/saved_value.h"

namespace deepscale::fused {
namespace {

enum class Way { kThere, kBack };

/// Without tables it only copies.
void turn_into(const Tensor& output, const Tensor& given, const Angles& angles, Way way) {
  const Tensor input = given.stride(3) == 1 ? given : given.contiguous();
  const auto strides = [](const Tensor& heads) {
    return kernels::HeadStrides{heads.stride(0), heads.stride(1), heads.stride(2)};
  };
  const bool back = way == Way::kBack;
  launch_like<kernels::Rotate>(input, input.size(0) * input.size(2), Elements{input}, Elements{output},
                               Elements{angles.cosines}, Elements{angles.sines}, strides(input),
                               strides(output), input.size(2), input.size(1), input.size(3),
                               angles.cosines.defined() ? angles.cosines.size(1) : 0,
                               angles.is_adjacent && !back, angles.is_adjacent && back, back ? -1 : 1);
}

Tensor turned(const Tensor& input, const Angles& angles, Way way) {
  Tensor output = empty_heads(input, input.size(3));
  turn_into(output, input, angles, way);
  return output;
}

struct Rotation : torch::autograd::Function<Rotation> {
  static Tensor forward(Context* context, const Tensor& input, const Angles& angles) {
    save_value(context, angles);
    return turned(input, angles, Way::kThere);
  }

  static Gradients backward(Context* context, const Gradients& given) {
    return {turned(given[0], saved_value<Angles>(context), Way::kBack), {}};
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
    return {turned(heads.queries, angles, Way::kThere), turned(heads.keys, angles, Way::kThere),
            turned(heads.values, {}, Way::kThere)};
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const auto& [layout, angles, shape] = saved_value<Saved>(context);
    const Tensor gradient = torch::empty(shape, given[0].options());
    const Heads places = layout.views_of(gradient);
    turn_into(places.queries, given[0], angles, Way::kBack);
    turn_into(places.keys, given[1], angles, Way::kBack);
    turn_into(places.values, given[2], {}, Way::kBack);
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
