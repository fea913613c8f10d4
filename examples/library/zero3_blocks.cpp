// ZeRO-3, offload and recompute on blocks of your own:  torchrun --nproc-per-node 4 --no-python
// ./zero3_blocks

#include <deepscale/deepscale.h>
#include <torch/nn/modules/linear.h>

#include <iostream>

constexpr int64_t kWidth = 64;

struct Residual : torch::nn::Module {
  torch::nn::Linear up = register_module("up", torch::nn::Linear(kWidth, 2 * kWidth));
  torch::nn::Linear down = register_module("down", torch::nn::Linear(2 * kWidth, kWidth));

  torch::Tensor forward(const torch::Tensor& input) { return input + down(torch::gelu(up(input))); }
};

int main() {
  std::vector<deepscale::Block> blocks(6);
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = deepscale::make_block(std::make_shared<Residual>(), "block" + std::to_string(i));
  }
  deepscale::DistributedTrainer trainer(
      blocks, {.global_batch_size = 64,
               .micro_batch_size = 16,
               .optimizer = {.lr = 0.003},
               .zero = {.stage = 3, .offload_optimizer = true, .offload_parameters = true},
               .recompute = true});
  const auto loss = [](const torch::Tensor& output, const torch::Tensor& wanted) {
    return torch::mse_loss(output, wanted);
  };

  torch::manual_seed(trainer.mesh().at.data);
  std::vector<double> losses;
  for (const torch::Tensor& input : torch::randn({40, trainer.local_batch_size(), kWidth}).unbind()) {
    losses.push_back(trainer.train_step(input, input.flip(1), loss).loss);
  }

  // Under stage 3 no rank holds the weights whole until it asks for them, which all must do together.
  int64_t parameters = 0;
  for (const auto& [name, weights] : trainer.optimizer().gathered_parameters()) parameters += weights.numel();
  if (trainer.mesh().world->rank() == 0) {
    const auto statistics = trainer.statistics();
    std::cout << "first loss: " << losses.front() << '\n'
              << "last loss: " << losses.back() << '\n'
              << "parameters: " << parameters << '\n'
              << "bytes of state on this rank: " << statistics.optimizer.bytes.total() << '\n'
              << "bytes of that on the host: " << statistics.optimizer.bytes.on_host << '\n'
              << "bytes of activations recomputed: " << statistics.memory.recomputed_bytes << '\n'
              << "most blocks gathered at once: " << statistics.optimizer.most_blocks_gathered << '\n';
  }
}
