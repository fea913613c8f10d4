#include "trainer-image/runtime/train/pipeline.h"

#include "lib/base/format.h"

namespace deepscale {

PipelineParallel::PipelineParallel(const Mesh& mesh, const TrainingOptions& options)
    : mesh_(mesh),
      global_batch_size_(options.global_batch_size),
      memory_(mesh.device(), options),
      activations_(mesh.downstream, mesh.pipeline_on_host, 1, mesh.device()),
      gradients_(mesh.upstream, mesh.pipeline_on_host, -1, mesh.device()) {}

PipelineParallel::PipelineParallel(std::vector<Block> blocks, const Mesh& mesh,
                                   const TrainingOptions& options)
    : PipelineParallel(mesh, options) {
  const ModelParallel split(std::move(blocks), mesh.layout.pipeline);
  stages_ = split.shards();
  blocks_ = split.blocks_of(mesh.at.stage);
  optimizer_.emplace(blocks_, mesh, options, memory_, split.tied());
}

PipelineParallel::PipelineParallel(HookedStage stage, const Mesh& mesh, const TrainingOptions& options)
    : PipelineParallel(mesh, options) {
  hooked_ = std::move(stage);
  for (int64_t each = 0; each < mesh.layout.pipeline; ++each) stages_.push_back({{each, each + 1}});
  blocks_ = {{hooked_.forward}};
  std::vector<torch::Tensor> tied;
  for (const Parameter& parameter : hooked_.blocks.front().parameters) {
    if (mesh.layout.pipeline > 1) tied.push_back(parameter.tensor);
  }
  mesh_.ends = mesh.downstream;  // so they are tied across all stages
  hooks_.emplace(optimizer_.emplace(hooked_.blocks, mesh_, options, memory_, tied),
                 mesh.world->form_group_on_host(mesh.at.stage, mesh.stage.rank(), mesh.stage.size()));
  optimizer_->store_frozen_too();
}

Buffers PipelineParallel::buffers_to_store() const {
  return mesh_.stage.rank() != 0 ? Buffers() : hooks_ ? hooked_.buffers(true) : buffers();
}

Buffers PipelineParallel::buffers() const {
  if (hooks_) return hooked_.buffers(false);
  Buffers named;
  for (int64_t number = stages_[mesh_.at.stage].blocks.begin; const Block& block : blocks_) {
    for (size_t i = 0; i < block.buffers.size(); ++i) named[formatted("{}.{}", number, i)] = block.buffers[i];
    ++number;
  }
  return named;
}

torch::Tensor PipelineParallel::run_forward(const torch::Tensor& input, Pass pass, Traces& traces) {
  pass.length = input.dim() > 1 ? input.size(1) : 0;
  const auto type = input.is_floating_point() ? optimizer_->compute_type() : input.scalar_type();
  torch::Tensor value =
      mesh_.is_first_stage() ? send_to(mesh_.device(), input.to(type)) : activations_.receive();
  const int64_t first_number = stages_[mesh_.at.stage].blocks.begin;
  traces.resize(blocks_.size());
  for (size_t i = 0; i < blocks_.size(); ++i) {
    const bool is_final = i + 1 == blocks_.size();
    const bool keeps = hooks_ || (is_final && mesh_.is_last_stage());
    const auto run = [&] {
      value = memory_.forward(blocks_[i], first_number + i, value, pass, keeps, traces[i]);
    };
    hooks_ ? hooks_->forward(pass.is_training, run)
           : optimizer_->with_parameters(i, is_final ? std::nullopt : std::optional(i + 1), run);
  }
  if (mesh_.is_last_stage()) return value;
  if (watch_) watch_(value);
  activations_.send(value);
  return {};
}

void PipelineParallel::run_backward(Traces traces, torch::Tensor gradient, bool is_last,
                                    double extra_weight) {
  if (!mesh_.is_last_stage()) gradient = gradients_.receive();
  for (size_t i = blocks_.size(); i-- > 0;) {
    const torch::Tensor given = std::exchange(gradient, {});
    const auto run = [&] {
      gradient = memory_.backward(blocks_[i], std::move(traces[i]), given, extra_weight);
    };
    if (hooks_) {
      hooks_->backward(traces[i].output, is_last, [&] {
        if (given.sizes() == traces[i].output.sizes()) hooked_.attempt(run);  // else a later stage has failed
      });
    } else {
      optimizer_->with_parameters(i, i == 0 ? std::nullopt : std::optional(i - 1),
                                  [&] { optimizer_->with_gradients(i, is_last, run); });
    }
  }
  if (!mesh_.is_first_stage())
    gradients_.send(gradient.defined() ? gradient : torch::zeros({1}, mesh_.device()));
}

// Every rank of a tensor group has the whole loss.
torch::Tensor PipelineParallel::own_share(const torch::Tensor& loss) const {
  return loss.detach().to(torch::kDouble) / mesh_.layout.tensor;
}

torch::Tensor PipelineParallel::forward(const torch::Tensor& input) {
  Traces traces;
  torch::Tensor output = run_forward(input, {.is_training = false}, traces);
  activations_.flush();
  return output;
}

double PipelineParallel::evaluate(const std::vector<MicroBatch>& micro_batches) {
  torch::Tensor total = torch::zeros({}, torch::dtype(torch::kDouble).device(mesh_.device()));
  for (const MicroBatch& micro_batch : micro_batches) {
    Traces traces;
    const Pass& given = micro_batch.pass;
    const torch::Tensor output =
        run_forward(micro_batch.input,
                    {.is_training = false, .targets = given.targets, .records = given.records}, traces);
    if (output.defined()) total += own_share(micro_batch.loss(output));
  }
  activations_.flush();
  return total.item<double>();
}

double PipelineParallel::accumulate(const std::vector<MicroBatch>& micro_batches, double loss_scale) {
  const int64_t count = std::ssize(micro_batches);
  torch::Tensor total = torch::zeros({}, torch::dtype(torch::kDouble).device(mesh_.device()));
  std::deque<Traces> under_way;
  torch::Tensor output_gradient;  // on the last stage, where each backward pass follows at once
  for (const auto [is_forward, index] :
       one_forward_one_backward(mesh_.layout.pipeline, mesh_.at.stage, count)) {
    if (!is_forward) {
      // A block's own term is on every rank of a tensor group too, and there each has a part of the gradient.
      run_backward(std::move(under_way.front()), std::exchange(output_gradient, {}), index + 1 == count,
                   loss_scale / global_batch_size_ / mesh_.layout.tensor);
      under_way.pop_front();
      continue;
    }
    const MicroBatch& micro_batch = micro_batches[index];
    Pass pass = micro_batch.pass;
    pass.loss_gradient *= loss_scale;
    const torch::Tensor output = run_forward(micro_batch.input, pass, under_way.emplace_back());
    for (const MemoryOptimizer::Trace& trace : under_way.back()) {
      if (trace.pass.extra_loss.defined()) total += own_share(trace.pass.extra_loss) / global_batch_size_;
    }
    if (!output.defined()) continue;
    const torch::Tensor loss = micro_batch.loss(output.requires_grad_());
    total += own_share(loss);
    (loss * loss_scale).backward();
    output_gradient = output.grad();
  }
  activations_.flush();
  gradients_.flush();
  return total.item<double>();
}

}  // namespace deepscale
