#include "deepscale/training/training_run.h"

#include <iostream>

#include "core/clock.h"
#include "core/error.h"
#include "core/format.h"
#include "core/text.h"
#include "core/training/identity.h"
#include "core/training/schedule.h"
#include "deepscale/device/device.h"
#include "deepscale/model/decoder.h"
#include "deepscale/model/initial_weights.h"
#include "deepscale/model/layers.h"
#include "deepscale/optimizer/adamw.h"
#include "formats/model/export.h"

namespace deepscale {
namespace {

constexpr Seconds kBetweenLogLines{5};

torch::Device device_for(const ModelConfig& model, const RankEnvironment& place) {
  const torch::Device device = open_device(place);
  const double needed = static_cast<double>(parameter_count(model)) * BlockState::kBytesPerParameter;
  const auto available = static_cast<double>(available_bytes(device, place));
  if (needed > available) {
    throw InputError(
        formatted("train.model needs {:.1f} GiB on each rank for its weights, gradients and optimizer, "
                  "and a rank has {:.1f} GiB. Choose a smaller model; splitting one over ranks is "
                  "not built yet",
                  needed / 0x1p30, available / 0x1p30));
  }
  return device;
}

torch::ScalarType compute_type(const TrainSpec& spec, torch::Device device) {
  const Precision precision = spec.precision.value_or(device.is_cuda() ? Precision::kBf16 : Precision::kFp32);
  return precision == Precision::kBf16 ? torch::kBFloat16 : torch::kFloat;
}

}  // namespace

TrainingRun::TrainingRun(const TrainSpec& spec, const RankEnvironment& place)
    : spec_(spec),
      place_(place),
      source_(spec.model),
      batches_(spec, source_.config(), place.rank, place.world_size),
      device_(device_for(source_.config(), place)),
      compute_type_(compute_type(spec, device_)),
      group_(place, device_),
      model_(make_decoder(source_.config(), batches_.sequence_length(), device_, compute_type_), group_) {}

void TrainingRun::start(const OutputFolder& folder) {
  const ModelConfig& config = source_.config();
  const Json identity = run_identity(spec_, config, source_.fingerprint(), batches_.file().fingerprint());
  checkpointer_.emplace(
      folder,
      Checkpointer::Run{identity, config.source, spec_.steps, spec_.checkpoints_kept, spec_.force_resume},
      place_, group_);
  resumed_step_ = checkpointer_->resume(model_.states());
  if (place_.rank == 0) metrics_.emplace(checkpointer_->generation());

  std::string origin = "checkpoint " + folder.checkpoint(resumed_step_).string();
  if (resumed_step_ == 0) {
    origin = source_.weights().empty() ? "random weights" : "the model's weights";
    for (const Block& block : model_.blocks()) {
      for (const Parameter& parameter : block.parameters) initialize(parameter, source_, spec_.seed);
    }
  }
  say(formatted("training {} parameters on {} ({}, {}), from {}", parameter_count(config),
                count_of(group_.size(), "rank"), device_.is_cuda() ? "GPU" : "CPU",
                compute_type_ == torch::kFloat ? "fp32" : "bf16", origin));
  if (batches_.file().is_text() && !source_.weights().empty() && config.vocabulary > 256) {
    say("warning: text is read as bytes, not with this model's tokenizer. To fine-tune, give token ids in a "
        ".npy");
  }
}

TrainingRun::StepResult TrainingRun::make_step(int64_t step, const std::function<bool()>& should_stop) {
  const auto began = std::chrono::steady_clock::now();
  const int64_t length = batches_.sequence_length();
  const auto targets = static_cast<double>(spec_.global_batch_size * length);
  model_.zero_gradients();
  torch::Tensor loss = torch::zeros({}, torch::dtype(torch::kDouble).device(device_));
  for (int64_t index = 0, count = batches_.micro_batches_per_step(); index < count; ++index) {
    const torch::Tensor tokens = batches_.micro_batch(step, index).to(device_);
    const auto share_of_mean = [&](const torch::Tensor& logits) {
      return summed_cross_entropy(logits, tokens.narrow(1, 1, length)) / targets;
    };
    loss += model_.accumulate(tokens.narrow(1, 0, length), share_of_mean, index + 1 == count);
  }

  enum Column { kLoss, kNorm, kPeak, kStop };
  const auto ranks =
      group_.gather(std::vector{loss.item<double>(), model_.gradient_norm(),
                                static_cast<double>(peak_bytes(device_)), should_stop() ? 1.0 : 0.0});
  StepResult result{{.step = step, .attempt = place_.attempt}};
  StepMetrics& metrics = result.metrics;
  for (const std::vector<double>& rank : ranks) {
    metrics.loss += rank[kLoss];
    metrics.peak_bytes = std::max(metrics.peak_bytes, static_cast<int64_t>(rank[kPeak]));
    result.stop = result.stop || rank[kStop] > 0;
  }
  metrics.gradient_norm = ranks[0][kNorm];  // one rank's, so that unlike CPUs cannot make the copies drift
  if (!std::isfinite(metrics.loss) || !std::isfinite(metrics.gradient_norm)) {
    throw InputError(
        formatted("training diverged at step {}: the loss is {} and the gradient norm {}. Lower "
                  "train.optimizer.lr, and set train.resume to force",
                  step, metrics.loss, metrics.gradient_norm));
  }
  metrics.learning_rate = learning_rate(spec_.optimizer, step, spec_.steps);
  for (const BlockState& state : model_.states()) {
    apply_adamw(state, spec_.optimizer, {step, metrics.learning_rate, metrics.gradient_norm});
  }
  metrics.tokens_per_second = targets / Seconds(std::chrono::steady_clock::now() - began).count();
  metrics.time = Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  return result;
}

bool TrainingRun::train(const std::function<bool()>& should_stop, const Events& events) {
  try {
    return train_and_export(should_stop, events);
  } catch (const fs::filesystem_error&) {
    checkpointer_->generation().check_current();  // losing the staging folder is only the symptom of that
    throw;
  }
}

bool TrainingRun::train_and_export(const std::function<bool()>& should_stop, const Events& events) {
  Progress progress{.steps = spec_.steps, .resumed_step = resumed_step_, .checkpoint_step = resumed_step_};
  double logged_at = 0;
  for (int64_t step = resumed_step_ + 1; step <= spec_.steps; ++step) {
    const auto [metrics, stop] = make_step(step, should_stop);
    const bool is_last = step == spec_.steps;
    if (metrics_) {
      checkpointer_->generation().check_current();
      metrics_->append(metrics);
    }
    progress.step = step;
    progress.loss = metrics.loss;
    progress.tokens_per_second = metrics.tokens_per_second;
    events.progress(progress);
    if (is_last || metrics.time - logged_at >= kBetweenLogLines.count()) {
      say(formatted("step {}/{}  loss {:.4f}  {:.0f} tokens/s", step, spec_.steps, metrics.loss,
                    metrics.tokens_per_second));
      logged_at = metrics.time;
    }
    if (is_last || stop || step % spec_.checkpoint_every_steps == 0) {
      if (metrics_)
        metrics_->sync();  // steps up to a checkpoint are never made again, so their lines must last
      checkpointer_->save(model_.states(), step);
      progress.checkpoint_step = step;
      events.progress(progress);
    }
    if (stop && !is_last) {
      say(formatted("saved step {} and stopped", step));
      return false;
    }
  }
  if (resumed_step_ == spec_.steps) {
    progress.step = spec_.steps;
    events.progress(progress);
  }
  if (place_.rank == 0) export_final_model();
  return true;
}

void TrainingRun::export_final_model() const {
  const Generation& generation = checkpointer_->generation();
  CheckpointReader checkpoint(generation.folder().checkpoint(spec_.steps));
  export_model(checkpoint, source_.companion_files(), generation.stage_model());
  generation.publish_model();
  say("wrote " + generation.folder().model().string());
}

void TrainingRun::say(const std::string& line) const {
  if (place_.rank == 0) std::cout << line << '\n' << std::flush;
}

}  // namespace deepscale
