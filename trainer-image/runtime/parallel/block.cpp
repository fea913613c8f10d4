#include "trainer-image/runtime/parallel/block.h"

#include "lib/base/random.h"

namespace deepscale {

Shape Parameter::shape() const {
  Shape stacked = parts.front().box.size;
  for (size_t i = 1; i < parts.size(); ++i) stacked[0] += parts[i].box.size[0];
  return stacked;
}

DropoutMask Pass::dropout_mask(double rate, uint64_t place, int64_t first) const {
  return {is_training ? rate : 0,
          static_cast<uint32_t>(random_bits(random_stream, place)),
          {first_sample, share.chunks[0].begin + first},
          {share.chunks[0].end, share.chunks[1].begin}};
}

Block make_block(torch::nn::Module& module, const std::string& name, Block::Forward forward) {
  Block block{.forward = std::move(forward), .buffers = module.buffers()};
  for (const auto& each : module.named_parameters()) {
    const torch::Tensor& tensor = each.value();
    const Shape shape = tensor.sizes().vec();
    if (tensor.requires_grad() || tensor.is_floating_point()) {
      block.parameters.push_back(
          {tensor, {{name + (name.empty() ? "" : ".") + each.key(), shape, Box::whole(shape)}}});
    } else {
      block.buffers.push_back(tensor);  // it keeps its type
    }
  }
  return block;
}

}  // namespace deepscale
