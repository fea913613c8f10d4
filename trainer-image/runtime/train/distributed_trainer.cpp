#include "trainer-image/runtime/train/distributed_trainer.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/random.h"
#include "lib/training/schedule.h"
#include "trainer-image/runtime/parallel/context.h"

namespace deepscale {
namespace {

TrainingOptions in_layout(TrainingOptions options, const Layout& layout) {
  if (options.lora)
    throw InputError("the option lora is for an LLMTrainer. Give your own module its adapters");
  options.layout = layout;
  if (options.micro_batch_size < 1 || options.global_batch_size < 1 ||
      options.global_batch_size % (options.micro_batch_size * layout.data) != 0) {
    throw InputError(
        formatted("global_batch_size {} does not divide into micro-batches of {} on {} data-parallel ranks",
                  options.global_batch_size, options.micro_batch_size, layout.data));
  }
  return options;
}

/// While it lives, it sums the squares of what this rank computes, without making the host wait for a GPU.
class RankMeter {
 public:
  RankMeter(PipelineParallel& pipeline, const Mesh& mesh, const RunOptions& options) : pipeline_(pipeline) {
    if (options.measures_ranks) {
      output_ = torch::zeros({}, torch::dtype(torch::kDouble).device(mesh.device()));
      gradient_ = output_.clone();
      pipeline.watch_outputs([this](const torch::Tensor& output) {
        output_ += at::linalg_vector_norm(output.detach(), 2, {}, false, torch::kFloat).square();
      });
    }
    pipeline.optimizer().watch_gradients([this, &mesh, &options](const torch::Tensor& gradient) {
      if (options.alter_gradient) options.alter_gradient(gradient);
      if (options.measures_ranks) gradient_ += mesh.operations.squared_norm(gradient);
    });
  }
  RankMeter(const RankMeter&) = delete;

  ~RankMeter() {
    pipeline_.watch_outputs(nullptr);
    pipeline_.optimizer().watch_gradients(nullptr);
  }

  RankFigures figures(double loss) const {
    return output_.defined() ? RankFigures{loss, output_.item<double>(), gradient_.item<double>()}
                             : RankFigures{loss};
  }

 private:
  PipelineParallel& pipeline_;
  torch::Tensor output_;
  torch::Tensor gradient_;
};

}  // namespace

DistributedTrainer::DistributedTrainer(std::vector<Block> blocks, const TrainingOptions& options,
                                       const Mesh& mesh)
    : mesh_(mesh), options_(in_layout(options, mesh.layout)), pipeline_(std::move(blocks), mesh, options_) {
  if (options.precision == Precision::kFp16) scaling_.emplace(options.loss_scale);
}

DistributedTrainer::DistributedTrainer(std::vector<Block> blocks, const TrainingOptions& options)
    : DistributedTrainer(std::move(blocks), options, Mesh(World::join(), options.layout)) {}

DistributedTrainer::DistributedTrainer(HookedStage stage, const TrainingOptions& options, const Mesh& mesh)
    : mesh_(mesh), options_(in_layout(options, mesh.layout)), pipeline_(std::move(stage), mesh, options_) {
  if (options.precision == Precision::kFp16) scaling_.emplace(options.loss_scale);
}

std::vector<MicroBatch> DistributedTrainer::split(const torch::Tensor& inputs, const torch::Tensor& targets,
                                                  const Objective& objective, int data_shift) const {
  const int64_t first_sample = (mesh_.at.data + data_shift) % mesh_.layout.data * local_batch_size();
  const uint64_t stream = random_bits(random_stream(options_.seed, "dropout"), step_ + 1);
  std::vector<MicroBatch> micro_batches;
  for (int64_t row = 0; row < inputs.size(0); row += options_.micro_batch_size) {
    const auto rows = [&](const torch::Tensor& all) {
      return all.slice(0, row, row + options_.micro_batch_size);
    };
    MicroBatch& added = micro_batches.emplace_back(rows(inputs));
    added.pass = {.random_stream = stream, .first_sample = first_sample + row};
    if (const Loss* term = std::get_if<Loss>(&objective)) {
      if (mesh_.layout.context > 1)
        throw InputError("the layout's context is for an LLMTrainer. Set it to 1");
      added.loss = [term, wanted = rows(targets)](const torch::Tensor& output) {
        return (*term)(output, send_to(output.device(), wanted));
      };
    } else {
      const auto& own = std::get<OwnLoss>(objective);
      const torch::Tensor positions = own.positions.defined() ? rows(own.positions) : own.positions;
      if (mesh_.layout.context > 1)
        added.pass.share = share_sequence(inputs.size(1), positions, mesh_.context, mesh_.device());
      added.input = added.pass.share.of(added.input);
      added.pass.targets = added.pass.share.of(rows(targets));
      added.pass.loss_gradient = own.weight;
      added.pass.records = find_records(positions, mesh_.device());
      added.loss = [weight = added.pass.loss_gradient](const torch::Tensor& loss) { return loss * weight; };
    }
  }
  return micro_batches;
}

StepResult DistributedTrainer::train_step(const torch::Tensor& inputs, const torch::Tensor& targets,
                                          const Loss& loss) {
  const double share = static_cast<double>(options_.micro_batch_size) / options_.global_batch_size;
  return train_step_on_terms(inputs, targets, [&](const torch::Tensor& output, const torch::Tensor& wanted) {
    return loss(output.to(torch::kFloat), wanted) * share;
  });
}

StepResult DistributedTrainer::train_step_on_terms(const torch::Tensor& inputs, const torch::Tensor& targets,
                                                   const Loss& term) {
  return update(run_step(inputs, targets, term, {}));
}

StepRun DistributedTrainer::run_on_own_loss(const torch::Tensor& inputs, const torch::Tensor& targets,
                                            double weight, const torch::Tensor& positions,
                                            const RunOptions& run_options) {
  return run_step(inputs, targets, OwnLoss{weight, positions}, run_options);
}

StepRun DistributedTrainer::run_step(const torch::Tensor& inputs, const torch::Tensor& targets,
                                     const Objective& objective, const RunOptions& run_options) {
  if (inputs.dim() == 0 || targets.dim() == 0 || inputs.size(0) != local_batch_size() ||
      targets.size(0) != local_batch_size()) {
    throw InputError(
        formatted("a step takes local_batch_size() = {} rows on each rank, not inputs {} and targets {}",
                  local_batch_size(), describe(inputs.sizes().vec()), describe(targets.sizes().vec())));
  }
  StepRun run{.result = {.step = step_ + 1}, .began = std::chrono::steady_clock::now()};
  mesh_.world->waits().start();
  const double scale = scaling_ ? scaling_->scale() : 1;
  RankMeter meter(pipeline_, mesh_, run_options);
  const double own_loss =
      pipeline_.accumulate(split(inputs, targets, objective, run_options.data_shift), scale);
  const double own_squares = optimizer().finish_gradients();
  run.own = meter.figures(own_loss);

  // All ranks get the same sums, so they clip, skip and stop alike.
  enum Column { kLoss, kSquares, kPeak, kStop, kDuration, kNegatedNote };
  const std::vector<double> all =
      mesh_.everyone.sum_and_max({own_loss, own_squares, static_cast<double>(memory_use(mesh_.device()).peak),
                                  should_stop_ && should_stop_() ? 1.0 : 0.0, took_.count(),
                                  run_options.note ? -run_options.note() : 0.0},
                                 kPeak);
  StepResult& result = run.result;
  result.loss = all[kLoss];
  result.peak_bytes = static_cast<int64_t>(all[kPeak]);
  result.stop_requested = all[kStop] > 0;
  result.previous_duration = Seconds(all[kDuration]);
  result.previous_computing = computed_for_;
  run.lowest_note = -all[kNegatedNote];
  computed_for_ = std::chrono::steady_clock::now() - run.began - mesh_.world->waits().stop();
  result.gradient_norm = std::sqrt(all[kSquares]) / scale;
  result.skipped = !std::isfinite(result.gradient_norm);
  return run;
}

StepResult DistributedTrainer::update(StepRun run, std::optional<double> rate) {
  StepResult result = run.result;
  const double scale = scaling_ ? scaling_->scale() : 1;
  if (!std::isfinite(result.loss) || (result.skipped && !(scaling_ && scaling_->can_back_off()))) {
    optimizer().discard_gradients();
    throw InputError(
        formatted("training diverged at step {}: the loss is {} and the gradient norm {}. Lower the "
                  "learning rate (for a job, with train.resume: force){}",
                  result.step, result.loss, result.gradient_norm, scaling_ ? ", or use bf16" : ""));
  }
  const int64_t skipped_before = step_ - optimizer().statistics().updates;
  result.learning_rate =
      rate.value_or(learning_rate(options_.optimizer, ++step_, options_.steps, skipped_before));
  optimizer().apply(result.learning_rate, result.gradient_norm, scale);
  if (scaling_) {
    result.loss_scale = scale;
    scaling_->update(result.skipped);
  }
  took_ = std::chrono::steady_clock::now() - run.began;
  result.seconds = took_.count();
  return result;
}

double DistributedTrainer::evaluate_terms(const torch::Tensor& inputs, const torch::Tensor& targets,
                                          const Loss& term) {
  return evaluate(inputs, targets, term);
}

double DistributedTrainer::evaluate_own_loss(const torch::Tensor& inputs, const torch::Tensor& targets,
                                             const torch::Tensor& positions) {
  return evaluate(inputs, targets, OwnLoss{1, positions});
}

bool DistributedTrainer::is_stop_requested() const {
  return mesh_.everyone.max(should_stop_ && should_stop_() ? 1 : 0) > 0;
}

double DistributedTrainer::evaluate(const torch::Tensor& inputs, const torch::Tensor& targets,
                                    const Objective& objective) {
  return mesh_.everyone.sum(pipeline_.evaluate(split(inputs, targets, objective)));
}

DistributedTrainer::Statistics DistributedTrainer::statistics() {
  const ZeroOptimizer::Statistics& updates = optimizer().statistics();
  return {step_, step_ - updates.updates, step_ * effective_batch_size(), updates,
          pipeline_.memory().statistics()};
}

}  // namespace deepscale
