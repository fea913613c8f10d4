#include "deepscale/model/block.h"

#include "core/training/random.h"

namespace deepscale {

Block make_block(torch::nn::Module& module, const std::string& name, Block::Forward forward) {
  Block block{.forward = std::move(forward), .buffers = module.buffers()};
  for (const auto& each : module.named_parameters()) {
    const torch::Tensor& tensor = each.value();
    const Shape shape = tensor.sizes().vec();
    if (tensor.requires_grad()) {
      block.parameters.push_back(
          {name + (name.empty() ? "" : ".") + each.key(), tensor, shape, Box::whole(shape)});
    } else {
      block.buffers.push_back(tensor);
    }
  }
  return block;
}

void seed_generator(torch::Device device, uint64_t stream, uint64_t position) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(random_bits(stream, position));
}

}  // namespace deepscale
