// Trains a module of your own on any number of ranks:  torchrun --nproc-per-node 2 --no-python ./own_module

#include <deepscale/deepscale.h>
#include <torch/nn/modules/linear.h>

#include <iostream>

struct Classifier : torch::nn::Module {
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(2, 32));
  torch::nn::Linear output = register_module("output", torch::nn::Linear(32, 2));

  torch::Tensor forward(const torch::Tensor& points) { return output(torch::relu(hidden(points))); }
};

/// Whether each point lies inside the unit circle.
torch::Tensor classes_of(const torch::Tensor& points) {
  return (points.square().sum(1) < 1).to(torch::kLong);
}

int main() {
  const auto model = std::make_shared<Classifier>();
  deepscale::DistributedTrainer trainer(model, {.global_batch_size = 128,
                                                .micro_batch_size = 32,
                                                .steps = 200,
                                                .optimizer = {.lr = 0.03},
                                                .precision = deepscale::Precision::kFp32,
                                                .zero = {.stage = 2}});
  const deepscale::Mesh& mesh = trainer.mesh();
  const auto loss = [](const torch::Tensor& logits, const torch::Tensor& classes) {
    return torch::cross_entropy_loss(logits, classes);
  };

  torch::manual_seed(mesh.at.data);  // each rank has other data
  const torch::Tensor data = torch::randn({200, trainer.local_batch_size(), 2});
  for (const torch::Tensor& points : data.unbind()) trainer.train_step(points, classes_of(points), loss);

  // The module's own parameters are the trained ones.
  const torch::Tensor test = torch::randn({1000, 2}, mesh.device());
  const double accuracy = (model->forward(test).argmax(1) == classes_of(test)).sum().item<double>() / 1000;
  if (mesh.world->rank() == 0) {
    std::cout << "backend: " << deepscale::get_device_info().backend << '\n'
              << "effective batch size: " << trainer.effective_batch_size() << '\n'
              << "accumulation steps: " << trainer.accumulation_steps() << '\n'
              << "samples: " << trainer.statistics().samples << '\n'
              << "accuracy: " << accuracy << '\n';
  }
}
