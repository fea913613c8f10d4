#include "trainer-image/runtime/rank/resumable_run.h"

#include <iostream>

#include "lib/base/format.h"

namespace deepscale {

Json from_rank_0(const Json& value, const DistributedTrainer& trainer) {
  return Json::parse(trainer.mesh().everyone.text_of_rank_0(to_text(value)));
}

ResumableRun::ResumableRun(const OutputFolder& folder, Checkpointer::Run run, MemoryCopy memory_copy,
                           DistributedTrainer& trainer, const Events& events)
    : trainer_(trainer),
      events_(events),
      memory_copy_(memory_copy),
      checkpointer_(folder, std::move(run), trainer),
      copier_(memory_copy, trainer),
      stragglers_(trainer.mesh().layout, trainer.mesh().world->place().local_world_size) {
  const RankEnvironment& place = trainer.mesh().world->place();
  const int64_t resumed = checkpointer_.resume(copier_.store());
  const bool is_from_memory = checkpointer_.resumed().is_from_memory;
  copier_.start_from(resumed, is_from_memory);
  saved_step_ = checkpointer_.poll();
  progress_ = {.step = resumed, .steps = trainer.options().steps, .resumed_step = resumed};
  if (place.rank != 0) return;
  log_.emplace(checkpointer_.store(), place.attempt, progress_.steps,
               is_from_memory ? "memory"
               : resumed > 0  ? "checkpoint"
                              : "start",
               checkpointer_.resumed().manifest.metrics_tail);
}

std::string ResumableRun::origin() const {
  const Checkpointer::Resumed& resumed = checkpointer_.resumed();
  return resumed.is_from_memory       ? formatted("step {} in the agents' memory", progress_.resumed_step)
         : progress_.resumed_step > 0 ? "checkpoint " + resumed.location
                                      : "";
}

StepResult ResumableRun::update(StepRun run, std::optional<double> rate) {
  copier_.hear(run.lowest_note);
  copier_.before_update();
  StepResult result = trainer_.update(run, rate);
  progress_.step = result.step;
  return result;
}

StepMetrics ResumableRun::measure(const StepResult& result, double tokens) {
  return {.step = result.step,
          .loss = result.loss,
          .gradient_norm = result.gradient_norm,
          .learning_rate = result.learning_rate,
          .tokens_per_second = tokens / result.seconds,
          .peak_bytes = result.peak_bytes,
          .loss_scale = result.loss_scale};
}

void ResumableRun::conclude(const StepResult& result, const StepMetrics& metrics, const WrongResult& wrong) {
  const int64_t step = result.step;
  copier_.after_update(step, std::bind_front(&ResumableRun::begin_copy, this));
  if (result.skipped)
    say(formatted("step {} is skipped: fp16 overflowed at a loss scale of {:g}", step, *result.loss_scale));

  progress_.loss = metrics.loss;
  progress_.tokens_per_second = metrics.tokens_per_second;
  progress_.checkpoint_step = checkpointer_.poll();
  progress_.step_seconds += result.seconds;
  const double mean_step = progress_.step_seconds / static_cast<double>(step - progress_.resumed_step);
  if (const Seconds longest = checkpointer_.longest_save(); longest > Seconds::zero())
    progress_.save_seconds = std::max(progress_.save_seconds, mean_step + longest.count());
  watch_stragglers(result);
  progress_.wrong = wrong;
  report();
}

void ResumableRun::watch_stragglers(const StepResult& result) {
  computing_ += result.previous_computing;
  if (!stragglers_.add_step(result.previous_duration)) return;
  const HostGroup& everyone = trainer_.mesh().everyone;
  std::vector<double> computing;
  for (const std::string& text : everyone.gather(to_text(std::exchange(computing_, {}).count())))
    computing.push_back(Json::parse(text));
  progress_.slow_node =
      std::stoi(everyone.broadcast(everyone.rank() == 0 ? to_text(stragglers_.judge(computing)) : ""));
}

Manifest ResumableRun::begin_copy(Snapshot& snapshot) {
  Manifest manifest = checkpointer_.begin_snapshot(snapshot, owed_line_);
  if (log_) manifest.metrics_tail = log_->file().unsynced();
  return manifest;
}

// Steps up to a checkpoint are never made again, so their lines must last: in the file or in the manifest.
void ResumableRun::save() {
  if (std::exchange(saved_step_, progress_.step) == progress_.step) return;
  if (log_) log_->file().sync();
  checkpointer_.start_save(owed_line_);
}

void ResumableRun::save_if_overdue(int64_t every_steps) {
  if (progress_.step == progress_.steps || progress_.step / every_steps > saved_step_ / every_steps) save();
}

void ResumableRun::report_saves() {
  const int64_t saved = checkpointer_.poll();
  if (saved != std::exchange(progress_.checkpoint_step, saved) && progress_.step > progress_.resumed_step)
    report();
}

void ResumableRun::finish_saving() {
  copier_.finish(progress_.step, std::bind_front(&ResumableRun::begin_copy, this));
  try {
    await_save();
  } catch (const fs::filesystem_error& error) {
    if (progress_.step == progress_.steps || !copier_.has_replicated(progress_.step)) throw;
    checkpointer_.store().check_current();
    std::cout << formatted(
                     "warning: step {} could not be saved, and is lost unless the job restarts from its "
                     "agents' memory: {}\n",
                     progress_.step, describe(error))
              << std::flush;
  }
  report();
}

// All ranks make the first call together.
void ResumableRun::report() {
  if (progress_.resumption == Resumption()) {
    const Json told = from_rank_0(log_ ? Json(Progress{.resumption = log_->resumption()}) : Json(), trainer_);
    progress_.resumption = told.get<Progress>().resumption;
  }
  const MemoryCopyReport before = std::exchange(progress_.copy, copier_.progress());
  if (!progress_.copy.is_on && progress_.copy.reason != before.reason && memory_copy_ == MemoryCopy::kAuto)
    say("warning: no copy of each step is kept in memory, because " + progress_.copy.reason);
  events_.progress(progress_);
}

void ResumableRun::say(const std::string& line) const {
  if (trainer_.mesh().world->rank() == 0) std::cout << line + '\n' << std::flush;
}

}  // namespace deepscale
