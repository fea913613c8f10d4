#include "trainer-image/runtime/train/pipeline.h"

#include "lib/base/format.h"

namespace deepscale {

PipelineParallel::PipelineParallel(const Mesh& mesh, const TrainingOptions& options)
    : mesh_(mesh),
      global_batch_size_(options.global_batch_size),
      memory_(mesh.device(), options),
      activations_(mesh, 1),
      gradients_(mesh, -1) {}

PipelineParallel::PipelineParallel(std::vector<Block> blocks, const Mesh& mesh,
                                   const TrainingOptions& options)
    : PipelineParallel(mesh, options) {
  has_fixed_shapes_ = std::ranges::all_of(blocks, &Block::has_fixed_shape);
  const int count = mesh.layout.chunks();
  const ModelParallel split(std::move(blocks), count);
  stages_ = split.shards();
  for (int number = mesh.at.stage; number < count; number += mesh.layout.pipeline) {
    const int64_t before = std::ssize(blocks_);
    std::ranges::move(split.blocks_of(number), std::back_inserter(blocks_));
    chunks_.push_back(
        {{before, std::ssize(blocks_)}, stages_[number].blocks.begin, number == 0, number + 1 == count});
  }
  optimizer_.emplace(blocks_, mesh, options, memory_, split.tied());
}

PipelineParallel::PipelineParallel(HookedStage stage, const Mesh& mesh, const TrainingOptions& options)
    : PipelineParallel(mesh, options) {
  hooked_ = std::move(stage);
  for (int64_t each = 0; each < mesh.layout.pipeline; ++each) stages_.push_back({{each, each + 1}});
  blocks_ = {{hooked_.forward}};
  chunks_ = {{{0, 1}, mesh.at.stage, mesh.is_first_stage(), mesh.is_last_stage()}};
  std::vector<torch::Tensor> tied;
  for (const Parameter& parameter : hooked_.blocks.front().parameters) {
    if (mesh.layout.pipeline > 1) tied.push_back(parameter.tensor);
  }
  mesh_.ends = mesh.downstream;  // so they are tied across all stages
  hooks_.emplace(optimizer_.emplace(hooked_.blocks, mesh_, options, memory_, tied),
                 mesh.world->form_host_group(mesh.at.stage, mesh.stage.rank(), mesh.stage.size()));
  optimizer_->store_frozen_too();
  optimizer_->free_gradients_between_steps();
}

Buffers PipelineParallel::buffers_to_store() const {
  return mesh_.stage.rank() != 0 ? Buffers() : hooks_ ? hooked_.buffers(true) : buffers();
}

Buffers PipelineParallel::buffers() const {
  if (hooks_) return hooked_.buffers(false);
  Buffers named;
  for (const Chunk& chunk : chunks_) {
    for (int64_t place = 0; place < chunk.blocks.size(); ++place) {
      const std::vector<torch::Tensor>& own = blocks_[chunk.blocks.begin + place].buffers;
      for (size_t i = 0; i < own.size(); ++i)
        named[formatted("{}.{}", chunk.first_number + place, i)] = own[i];
    }
  }
  return named;
}

// A decoder's stream has one shape at every cut.
StageLink::Key PipelineParallel::key_of(const torch::Tensor& input) const {
  return has_fixed_shapes_ ? StageLink::Key(input.sizes().vec()) : std::nullopt;
}

torch::Tensor PipelineParallel::take_input(const PipelineTask& task, const torch::Tensor& input) {
  const Chunk& chunk = chunks_[task.chunk];
  if (!task.is_forward) return chunk.is_last ? torch::Tensor() : gradients_.receive(key_of(input));
  if (!chunk.is_first) return activations_.receive(key_of(input));
  return send_to(mesh_.device(), input.is_floating_point() ? input.to(optimizer_->compute_type()) : input);
}

torch::Tensor PipelineParallel::run_forward(const Chunk& chunk, const MicroBatch& micro_batch,
                                            torch::Tensor value, Traces& traces) {
  Pass pass = micro_batch.pass;
  pass.length = micro_batch.input.dim() > 1 ? micro_batch.input.size(1) : 0;
  traces.resize(chunk.blocks.size());
  for (size_t place = 0; place < traces.size(); ++place) {
    const size_t i = chunk.blocks.begin + place;
    const bool is_final = place + 1 == traces.size();
    const bool keeps = hooks_ || (is_final && chunk.is_last);
    const auto run = [&] {
      value = memory_.forward(blocks_[i], chunk.first_number + place, value, pass, keeps, traces[place]);
    };
    hooks_ ? hooks_->forward(pass.is_training, run)
           : optimizer_->with_parameters(i, is_final ? std::nullopt : std::optional(i + 1), run);
  }
  if (chunk.is_last) return value;
  if (watch_) watch_(value);
  activations_.send(value, key_of(micro_batch.input));
  return {};
}

torch::Tensor PipelineParallel::run_backward(const Chunk& chunk, Traces traces, torch::Tensor gradient,
                                             bool is_last, double extra_weight) {
  for (size_t place = traces.size(); place-- > 0;) {
    const size_t i = chunk.blocks.begin + place;
    const torch::Tensor given = std::exchange(gradient, {});
    const auto run = [&] {
      gradient = memory_.backward(blocks_[i], std::move(traces[place]), given, extra_weight);
    };
    if (hooks_) {
      hooks_->backward(traces[place].output, is_last, [&] {
        if (given.sizes() == traces[place].output.sizes())
          hooked_.attempt(run);  // else a later stage has failed
      });
    } else {
      optimizer_->with_parameters(i, place == 0 ? std::nullopt : std::optional(i - 1),
                                  [&] { optimizer_->with_gradients(i, is_last, run); });
    }
  }
  return gradient;
}

// Every rank of a tensor group has the whole loss.
torch::Tensor PipelineParallel::own_share(const torch::Tensor& loss) const {
  return loss.detach().to(torch::kDouble) / mesh_.layout.tensor;
}

void PipelineParallel::infer(std::vector<MicroBatch> micro_batches,
                             const std::function<void(const MicroBatch&, const torch::Tensor&)>& use) {
  for (const PipelineTask& task :
       pipeline_schedule(mesh_.layout, mesh_.at.stage, std::ssize(micro_batches))) {
    if (!task.is_forward) continue;
    MicroBatch& micro_batch = micro_batches[task.micro_batch];
    const Pass& given = micro_batch.pass;
    micro_batch.pass = {
        .is_training = false, .targets = given.targets, .records = given.records, .share = given.share};
    Traces traces;
    const torch::Tensor output =
        run_forward(chunks_[task.chunk], micro_batch, take_input(task, micro_batch.input), traces);
    if (output.defined()) use(micro_batch, output);
  }
  activations_.flush();
}

torch::Tensor PipelineParallel::forward(const torch::Tensor& input) {
  if (mesh_.layout.context > 1)
    throw InputError("PipelineParallel::forward needs a layout with a context of 1");
  torch::Tensor result;
  infer({{input}}, [&](const MicroBatch&, const torch::Tensor& output) { result = output; });
  return result;
}

double PipelineParallel::evaluate(const std::vector<MicroBatch>& micro_batches) {
  torch::Tensor total = torch::zeros({}, torch::dtype(torch::kDouble).device(mesh_.device()));
  infer(micro_batches, [&](const MicroBatch& micro_batch, const torch::Tensor& output) {
    total += own_share(micro_batch.loss(output));
  });
  return total.item<double>();
}

double PipelineParallel::accumulate(std::vector<MicroBatch> micro_batches, double loss_scale) {
  for (MicroBatch& micro_batch : micro_batches) micro_batch.pass.loss_gradient *= loss_scale;
  const int64_t count = std::ssize(micro_batches);
  torch::Tensor total = torch::zeros({}, torch::dtype(torch::kDouble).device(mesh_.device()));
  struct UnderWay {
    Traces traces;
    torch::Tensor loss_gradient;
  };
  std::vector<std::deque<UnderWay>> under_way(chunks_.size());
  const std::vector<PipelineTask> tasks = pipeline_schedule(mesh_.layout, mesh_.at.stage, count);
  for (auto task = tasks.begin(); task != tasks.end(); ++task) {
    const Chunk& chunk = chunks_[task->chunk];
    const MicroBatch& micro_batch = micro_batches[task->micro_batch];
    std::deque<UnderWay>& waiting = under_way[task->chunk];
    torch::Tensor given = take_input(*task, micro_batch.input);
    if (const auto next = task + 1;
        next != tasks.end() && may_receive_ahead(mesh_.layout, mesh_.at.stage, count, *next))
      (next->is_forward ? activations_ : gradients_).expect(key_of(micro_batches[next->micro_batch].input));
    if (!task->is_forward) {
      if (chunk.is_last) given = std::move(waiting.front().loss_gradient);
      // A block's own term is on every rank of a tensor group too, and there each has a part of the gradient.
      const torch::Tensor gradient =
          run_backward(chunk, std::move(waiting.front().traces), std::move(given),
                       task->micro_batch + 1 == count, loss_scale / global_batch_size_ / mesh_.layout.tensor);
      waiting.pop_front();
      if (!chunk.is_first)
        gradients_.send(gradient.defined() ? gradient : torch::zeros({1}, mesh_.device()),
                        key_of(micro_batch.input));
      continue;
    }
    const torch::Tensor output =
        run_forward(chunk, micro_batch, std::move(given), waiting.emplace_back().traces);
    for (const MemoryOptimizer::Trace& trace : waiting.back().traces) {
      if (trace.pass.extra_loss.defined()) total += own_share(trace.pass.extra_loss) / global_batch_size_;
    }
    if (!output.defined()) continue;
    const torch::Tensor loss = micro_batch.loss(output.requires_grad_());
    total += own_share(loss);
    (loss * loss_scale).backward();
    waiting.back().loss_gradient = output.grad();
  }
  activations_.flush();
  gradients_.flush();
  return total.item<double>();
}

}  // namespace deepscale
