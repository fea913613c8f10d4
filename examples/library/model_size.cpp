// What a 70B model takes on 2,048 GPUs. It allocates nothing, so it runs anywhere:  ./model_size

#include <deepscale/deepscale.h>

#include <iostream>

int main() {
  const deepscale::LLMTrainer trainer(
      "70B",
      {.layout = {.data = 32, .tensor = 8, .pipeline = 8}, .global_batch_size = 2048, .zero = {.stage = 1}});
  const deepscale::SizeInfo size = trainer.size_info();
  constexpr double kGibibyte = 1 << 30;
  std::cout << "parameters: " << size.parameters << '\n'
            << "GPUs: " << size.ranks << '\n'
            << "pipeline efficiency: " << size.pipeline_efficiency << '\n'
            << "GiB of model state on a GPU, unsplit: " << size.unsplit.on_device() / kGibibyte << '\n'
            << "GiB of model state on a GPU: " << size.per_rank.on_device() / kGibibyte << '\n'
            << "memory savings: " << size.memory_savings() << '\n';
}
