#include "trainer-image/runtime/rank/training_run.h"

#include <iostream>

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/output/metrics_segments.h"
#include "lib/training/fit.h"
#include "lib/training/schedule.h"
#include "lib/training/warmup.h"
#include "trainer-image/runtime/rank/final_export.h"
#include "trainer-image/runtime/rank/micro_batch.h"

namespace deepscale {
namespace {

std::string describe_setup(const TrainSpec& spec, DistributedTrainer& trainer) {
  const auto type = trainer.optimizer().compute_type();
  std::string text = formatted("{}, {}", trainer.mesh().device().is_cuda() ? "GPU" : "CPU",
                               type == torch::kFloat  ? "fp32"
                               : type == torch::kHalf ? "fp16"
                                                      : "bf16");
  for (const auto& [name, degree] : kDegrees) {
    if (spec.layout.*degree > 1) text += formatted(", {} {}", name, spec.layout.*degree);
  }
  if (spec.is_micro_batch_open && spec.micro_batch_size > 1)
    text += formatted(", micro-batch {}", spec.micro_batch_size);
  return spec.zero.stage > 0 ? formatted("{}, ZeRO {}", text, spec.zero.stage) : text;
}

std::string describe_trained(const ModelConfig& model, const TrainSpec& spec) {
  if (!spec.lora) return formatted("{} parameters", parameter_count(model));
  int64_t trained = 0;
  for (const ParameterShape& each : with_adapters(parameter_shapes(model), model, *spec.lora))
    trained += each.is_frozen ? 0 : element_count(each.shape);
  return formatted("{} parameters with LoRA, for a model of {},", trained, parameter_count(model));
}

}  // namespace

TrainingRun::TrainingRun(TrainSpec spec, const RankEnvironment& place, OutputFolder folder,
                         const Events& events)
    : spec_(std::move(spec)),
      place_(place),
      folder_(std::move(folder)),
      events_(events),
      on_progress_(std::bind_front(&Events::working, &events)),
      inputs_(spec_, place, folder_),
      batches_(inputs_.data(), spec_) {
  if (inputs_.validation()) validation_batches_.emplace(*inputs_.validation(), spec_);
  spec_.data.sequence_length = inputs_.data().sequence_length();
  spec_.steps = step_count(spec_, inputs_.data().samples());
  const ModelSource& source = *inputs_.model();
  if (const std::string reason = spec_.lora ? inputs_.reason_to_train_embeddings() : ""; !reason.empty()) {
    spec_.lora->trains_embeddings = true;
    say("the embedding and the head are trained beside the adapters, because " + reason);
  }
  check_layout(source.config(), spec_, spec_.data.sequence_length);
}

void TrainingRun::start(const std::shared_ptr<World>& world) {
  const ModelSource& source = *inputs_.model();
  spec_.micro_batch_size = settle_micro_batch(spec_, source.config(), *world);
  model_.emplace(inputs_.model(), spec_).allocate(world);
  DistributedTrainer& trainer = model_->trainer();
  run_.emplace(folder_,
               Checkpointer::Run{inputs_.identity(spec_, trainer.mesh().everyone, on_progress_),
                                 inputs_.config(), source.folder(), spec_.checkpoints_kept,
                                 spec_.force_resume, inputs_.use(), on_progress_, source.dtype()},
               spec_.memory_copy, trainer, events_);
  const int64_t resumed = run_->progress().step;
  if (place_.rank == 0) inputs_.remember_checksums();
  resumed == 0 ? model_->initialize(on_progress_) : model_->initialize_frozen(on_progress_);
  if (place_.rank == 0) recall_best();
  checker_.emplace(
      trainer,
      from_rank_0(run_->log() ? Json(run_->log()->recent_norms(resumed, RecentNorms::kKept)) : Json(),
                  trainer)
          .get<std::vector<double>>());

  const std::string origin = resumed > 0                ? run_->origin()
                             : source.weights().empty() ? "random weights"
                                                        : "the model's weights";
  say(formatted("training {} on {} ({}), from {}", describe_trained(source.config(), spec_),
                count_of(place_.world_size, "rank"), describe_setup(spec_, trainer), origin));
  if (source.own_vocabulary() < source.config().vocabulary) {
    say(formatted("the embedding grows from {} to {} tokens", source.own_vocabulary(),
                  source.config().vocabulary));
  }
  if (resumed == spec_.steps)
    say(formatted("step {} is the last. To train on, raise train.steps or train.epochs", resumed));
  for (const std::string& warning : inputs_.warnings()) say("warning: " + warning);
  if (const std::string warning = warmup_warning(spec_); !warning.empty()) say("warning: " + warning);
}

bool TrainingRun::train(std::function<bool()> should_stop) {
  should_stop_ = std::move(should_stop);
  model_->trainer().stop_when(should_stop_);
  try {
    return train_and_export();
  } catch (const fs::filesystem_error&) {
    run_->checkpointer().store().check_current();  // losing the staging folder is only the symptom of that
    throw;
  } catch (const InputError&) {
    // The job ends here, and the save under way holds its last good step.
    try {
      run_->checkpointer().finish_save();
      if (run_->log()) run_->checkpointer().store().finish();
    } catch (const std::exception& error) {
      say(formatted("warning: the last save did not end: {}", error.what()));
    }
    throw;
  }
}

void TrainingRun::release_folder() {
  if (run_) run_->checkpointer().release();
}

bool TrainingRun::train_and_export() {
  bool goes_on = finish_resumed_step();
  while (goes_on && last_step() < spec_.steps) goes_on = make_step();
  run_->finish_saving();
  const bool is_done = goes_on && export_final_model();
  const bool is_saved = run_->is_saved();
  if (run_->log() && is_saved) run_->checkpointer().store().finish();
  if (is_done) return true;
  if (is_saved) say(formatted("saved step {} and stopped", last_step()));
  return false;
}

StepResult TrainingRun::train_next_step() {
  DistributedTrainer& trainer = model_->trainer();
  const int64_t step = last_step() + 1;
  StepRun run = checker_->run(step, [&](RunOptions options) {
    const int data_rank = (trainer.mesh().at.data + options.data_shift) % trainer.mesh().layout.data;
    const Batch batch = batches_.training_batch(data_rank, step);
    options.note = [&] { return run_->note(); };
    return model_->run_batch(batch.tokens, batch.mask, batch.positions, options);
  });
  return run_->update(run);
}

bool TrainingRun::make_step() {
  const StepResult result = train_next_step();
  const int64_t step = result.step;
  StepMetrics metrics =
      ResumableRun::measure(result, spec_.global_batch_size * inputs_.data().sequence_length());
  const bool validates = is_validated(step) && !result.stop_requested;  // the grace period is for saving
  run_->owe(is_validated(step) ? Json::parse(metrics_text(metrics)) : Json());
  if (!validates) record(metrics);
  run_->conclude(result, metrics, checker_->latest_wrong());
  if (step == spec_.steps || result.stop_requested || step % spec_.checkpoint_every_steps == 0) run_->save();
  if (!validates) return !result.stop_requested;
  metrics.validation_loss = validation_loss();
  keep_if_best(metrics);
  record(metrics);
  if (!metrics.validation_loss) run_->save();
  return metrics.validation_loss.has_value();
}

// An attempt may have ended during a save, or during the validation after it. Unless the best checkpoint
// depends on it, only the run's last validation is made up for, so that a job which is often interrupted
// still gets on.
bool TrainingRun::finish_resumed_step() {
  const int64_t step = last_step();
  const Json& owed_line = run_->checkpointer().resumed().manifest.metrics;
  run_->owe(owed_line);
  run_->save_if_overdue(spec_.checkpoint_every_steps);
  if (step == 0 || !inputs_.validation()) return true;
  const bool is_needed = step == spec_.steps || (spec_.keeps_best && is_validated(step));
  bool is_owed = false;
  if (place_.rank == 0 && owed_line.is_object()) {
    const auto line = line_of_step(run_->log().value().file().earlier(), step);
    is_owed = !line || (is_needed && !line->number("validationLoss"));
  }
  if (model_->trainer().mesh().everyone.value_of_rank_0(is_owed ? 1 : 0) == 0) return true;
  StepMetrics metrics = step_metrics_in(owed_line);
  if (is_needed) {
    metrics.validation_loss = validation_loss();
    if (!metrics.validation_loss) {
      run_->save();
      return false;
    }
    keep_if_best(metrics);
  }
  record(metrics);
  return true;
}

bool TrainingRun::is_validated(int64_t step) const {
  return inputs_.validation() && (step == spec_.steps || step % spec_.data.validate_every_steps == 0);
}

std::optional<double> TrainingRun::validation_loss() {
  const auto& data = inputs_.validation().value();
  LLMTrainer::Evaluation total;
  for (int64_t first = 0; first < data.samples(); first += spec_.global_batch_size) {
    if (model_->trainer().is_stop_requested()) return std::nullopt;
    on_progress_("validating", first, data.samples());
    const Batch batch = validation_batches_.value().validation_batch(model_->trainer().mesh().at.data, first);
    const auto [summed_loss, targets] = model_->evaluate(batch.tokens, batch.mask, batch.positions);
    total = {total.summed_loss + summed_loss, total.targets + targets};
    run_->report_saves();
  }
  return total.summed_loss / std::max(total.targets, 1.0);
}

void TrainingRun::record(const StepMetrics& metrics) {
  if (!run_->log()) return;
  run_->log()->record(metrics);
  if (is_validated(metrics.step)) run_->log()->file().sync();
}

void TrainingRun::recall_best() {
  std::optional<BestCheckpoint> known = best_checkpoint(folder_);
  if (spec_.keeps_best && inputs_.validation()) validation_fingerprint_ = inputs_.validation()->fingerprint();
  const std::string& data = validation_fingerprint_;
  if (spec_.keeps_best && known && known->validation_data != data) {
    known.reset();
  } else if (spec_.keeps_best && !(known && known->is_result)) {
    // It has just been turned on, so the checkpoints that are still there compete.
    const Loaded lines = read_metrics(folder_);
    for (const int64_t step : folder_.checkpoint_steps()) {
      const auto line = line_of_step(lines.text(), step);
      const double loss = line ? line->number("validationLoss").value_or(INFINITY) : INFINITY;
      if (loss < (known ? known->validation_loss : INFINITY)) known = {step, loss, data};
    }
  }
  if (known) known->is_result = spec_.keeps_best;
  run_->checkpointer().store().set_best(known);
  if (spec_.keeps_best) best_ = known;
}

void TrainingRun::keep_if_best(const StepMetrics& metrics) {
  if (!spec_.keeps_best || !metrics.validation_loss) return;
  const bool improves = *metrics.validation_loss < (best_ ? best_->validation_loss : INFINITY);
  if (model_->trainer().mesh().everyone.value_of_rank_0(improves ? 1 : 0) == 0) return;
  run_->save();
  run_->await_save();
  if (place_.rank != 0) return;
  best_ = {last_step(), *metrics.validation_loss, validation_fingerprint_};
  run_->checkpointer().store().set_best(best_);
  run_->checkpointer().store().prune();
}

bool TrainingRun::export_final_model() {
  if (best_)
    say(formatted("step {} has the lowest validation loss, {:.4f}", best_->step, best_->validation_loss));
  const auto on_progress = [&](auto... progress) {
    if (should_stop_()) throw ExportStopped();
    on_progress_(progress...);
  };
  const HostGroup& everyone = model_->trainer().mesh().everyone;
  const int64_t step = std::stoll(everyone.broadcast(std::to_string(best_ ? best_->step : spec_.steps)));
  try {
    for (const std::string& line :
         export_results(run_->checkpointer().store(), everyone, step, spec_, *inputs_.model(), on_progress))
      say(line);
  } catch (const ExportStopped&) {
    return false;
  } catch (const DamagedCheckpoint& error) {
    if (step == spec_.steps) throw;  // the next attempt makes it again
    throw InputError(formatted(
        "the best checkpoint is damaged: {}. Restore it, or remove it to export the last", error.what()));
  }
  return true;
}

void TrainingRun::say(const std::string& line) const {
  if (place_.rank == 0) std::cout << line + '\n' << std::flush;
}

}  // namespace deepscale
