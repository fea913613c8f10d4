#include <thread>

#include "tools/light_ranks/trials.h"
#include "trainer-image/runtime/train/distributed_trainer.h"

namespace deepscale::light_ranks {
namespace {

constexpr int kLayersOnAStage = 4;
constexpr std::chrono::milliseconds kForward{10};
constexpr int kSteps = 5;

/// Adds to `busy` the time that it really sleeps.
Block sleeping_layer(Seconds& busy) {
  const auto sleep = [&busy](std::chrono::milliseconds time) {
    const auto began = std::chrono::steady_clock::now();
    std::this_thread::sleep_for(time);
    busy += std::chrono::steady_clock::now() - began;
  };
  const torch::Tensor gain = torch::ones({1}, torch::requires_grad());
  const auto forward = [=](const torch::Tensor& input, Pass&) {
    sleep(kForward);
    torch::Tensor output = input * gain;
    output.register_hook([=](const torch::Tensor&) { sleep(2 * kForward); });
    return output;
  };
  return {
      .forward = forward, .parameters = {{gain, {{"gain", {1}, Box::whole({1})}}}}, .has_fixed_shape = true};
}

}  // namespace

Json measure_bubble(const Layout& layout, int64_t micro_batches) {
  Json steps;
  on_ranks(layout.ranks(), [&](const std::shared_ptr<World>& world) {
    Seconds busy{};
    std::vector<Block> blocks(static_cast<size_t>(kLayersOnAStage) * layout.pipeline);
    std::ranges::generate(blocks, [&] { return sleeping_layer(busy); });
    DistributedTrainer trainer(blocks, {.global_batch_size = micro_batches}, Mesh(world, layout));
    const torch::Tensor rows = torch::ones({micro_batches, 4096});
    for (int step = 0; step <= kSteps; ++step) {
      const StepResult result =
          trainer.train_step(rows, rows, [](const auto& output, const auto&) { return output.mean(); });
      const double mean_busy = trainer.mesh().everyone.sum(std::exchange(busy, {}).count()) / layout.pipeline;
      if (step > 0 && world->rank() == 0)
        steps.push_back({{"seconds", result.seconds}, {"busySeconds", mean_busy}});
    }
  });
  return steps;
}

}  // namespace deepscale::light_ranks
