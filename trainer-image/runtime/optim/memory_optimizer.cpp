#include "trainer-image/runtime/optim/memory_optimizer.h"

#include <torch/csrc/autograd/autograd.h>

#include "lib/base/random.h"

namespace deepscale {

MemoryOptimizer::MemoryOptimizer(torch::Device device, const TrainingOptions& options)
    : device_(device), zero_(options.zero), recompute_(options.recompute) {}

bool MemoryOptimizer::is_offloaded(Kind kind) const {
  return (kind == Kind::kOptimizer && zero_.offload_optimizer) ||
         (kind == Kind::kParameters && zero_.offload_parameters);
}

torch::Tensor MemoryOptimizer::zeros(Kind kind, int64_t count, torch::ScalarType type) {
  if (!is_offloaded(kind)) return torch::zeros({count}, torch::dtype(type).device(device_));
  torch::Tensor tensor = device_.is_cpu() ? torch::zeros({count}, type) : host_zeros(count, type, device_);
  offloaded_bytes_ += static_cast<int64_t>(tensor.nbytes());
  return tensor;
}

void MemoryOptimizer::run(const Block& block, Trace& trace) const {
  at::Generator generator = at::globalContext().defaultGenerator(device_);
  const torch::Tensor callers_state = generator.get_state();
  // So a module that draws from the default generator draws the same when it is run again, or after a resume.
  seed_generator(device_, random_bits(trace.pass.random_stream, ~trace.block), trace.pass.first_sample);
  trace.pass.extra_loss = torch::Tensor();
  trace.output = block.forward(trace.input, trace.pass);
  generator.set_state(callers_state);
}

torch::Tensor MemoryOptimizer::forward(const Block& block, int64_t number, const torch::Tensor& input,
                                       const Pass& pass, bool keep, Trace& trace) {
  const bool builds_graph = pass.is_training && (keep || !recompute_);
  const torch::AutoGradMode mode(builds_graph);
  trace = {input.detach().requires_grad_(number > 0 && input.is_floating_point()), {}, pass, number};
  run(block, trace);
  return (builds_graph ? trace.output : std::exchange(trace.output, {})).detach();
}

torch::Tensor MemoryOptimizer::backward(const Block& block, Trace trace, const torch::Tensor& output_gradient,
                                        double extra_weight) {
  std::vector<torch::Tensor> buffers_before;  // a second run must not count in BatchNorm's statistics
  if (!trace.output.defined()) {
    for (const torch::Tensor& buffer : block.buffers) buffers_before.push_back(buffer.detach().clone());
    const torch::AutoGradMode mode(true);
    const int64_t held_before = memory_use(device_).held;
    run(block, trace);
    recomputed_bytes_[trace.block] =
        memory_use(device_).held - held_before - static_cast<int64_t>(trace.output.nbytes());
  }
  std::vector<torch::Tensor> roots;
  std::vector<torch::Tensor> gradients;
  if (trace.output.requires_grad()) {
    roots.push_back(trace.output);
    gradients.push_back(output_gradient);
  }
  if (const torch::Tensor& extra = trace.pass.extra_loss; extra.defined()) {
    roots.push_back(extra);
    gradients.push_back(torch::full_like(extra, extra_weight));
  }
  if (!roots.empty()) torch::autograd::backward(roots, gradients);
  for (size_t i = 0; i < buffers_before.size(); ++i)
    block.buffers[i].variable_data().copy_(buffers_before[i]);
  if (!trace.input.requires_grad()) return {};
  return trace.input.grad().defined() ? trace.input.grad() : torch::zeros_like(trace.input);
}

MemoryOptimizer::Statistics MemoryOptimizer::statistics() const {
  Statistics statistics{memory_use(device_), device_.is_cpu() ? 0 : offloaded_bytes_};
  for (const auto& [block, bytes] : recomputed_bytes_)
    statistics.recomputed_bytes += std::max<int64_t>(bytes, 0);
  return statistics;
}

}  // namespace deepscale
