#include "trainer-image/runtime/checkpoint/checkpointer.h"

#include <iostream>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/training/identity.h"

namespace deepscale {

void load_checkpoint(DistributedTrainer& trainer, CheckpointReader& checkpoint,
                     const OnProgress& on_progress) {
  const Manifest& manifest = checkpoint.manifest();
  load_state(trainer.optimizer().pieces_to_fill(), checkpoint, on_progress);
  load_buffers(trainer.pipeline().buffers(), checkpoint);
  trainer.optimizer().set_updates(manifest.optimizer_steps);
  if (trainer.scaling() && manifest.loss_scale) trainer.scaling()->restore(*manifest.loss_scale);
  trainer.set_step(manifest.step);
}

Checkpointer::Checkpointer(const OutputFolder& folder, Run run, DistributedTrainer& trainer)
    : run_(std::move(run)),
      trainer_(trainer),
      group_(trainer.mesh().world->form_host_group()),
      store_(claim(folder)),
      snapshot_(group_.rank(), trainer.mesh().device()) {}

std::unique_ptr<DurableStore> Checkpointer::claim(const OutputFolder& folder) {
  const RankEnvironment& place = trainer_.mesh().world->place();
  if (group_.rank() == 0) {
    folder.refuse_foreign_files();
    for (const int64_t step : folder.checkpoint_steps()) {
      try {
        check_resumable(CheckpointReader(folder.checkpoint(step)));
        break;
      } catch (const DamagedCheckpoint&) {
        continue;  // `resume` reports it
      }
    }
  }
  return open_durable_store(folder, {place.run.empty() ? run_.run_id : place.run, place.attempt, place.job},
                            group_, run_.keep, run_.on_progress);
}

void Checkpointer::check_resumable(const CheckpointReader& checkpoint) const {
  const std::string& location = checkpoint.location();
  if (run_.check) run_.check(checkpoint);
  deepscale::check_resumable(checkpoint.manifest().identity, run_.identity, run_.force_resume, location);
  if (const int64_t steps = trainer_.options().steps; steps > 0 && checkpoint.manifest().step > steps) {
    throw InputError(
        formatted("{} is already past train.steps, which is {}. Raise that, or choose another outputDir",
                  location, steps));
  }
}

std::string Checkpointer::try_to_load(CheckpointStore& store, int64_t step) {
  std::string damage;
  Manifest manifest;
  std::string location;
  const std::optional<GradientScaling> scaling = trainer_.scaling();
  resumed_.has_tried = true;
  try {
    CheckpointReader checkpoint = store.open(step);
    if (checkpoint.manifest().step != step)
      throw DamagedCheckpoint(
          formatted("{}: holds step {}", checkpoint.location(), checkpoint.manifest().step));
    check_resumable(checkpoint);
    load_checkpoint(trainer_, checkpoint, run_.on_progress);
    manifest = checkpoint.manifest();
    location = checkpoint.location();
  } catch (const DamagedCheckpoint& error) {
    damage = error.what();
  }
  damage = group_.first_text(damage);
  if (!damage.empty()) {
    clear_moments(trainer_.optimizer().pieces_to_fill());
    trainer_.optimizer().set_updates(0);
    trainer_.scaling() = scaling;
    return damage;
  }
  manifest.tensors.clear();
  resumed_ = {&store != store_.get(), std::move(manifest), location, true};
  return "";
}

int64_t Checkpointer::resume(CheckpointStore* memory) {
  const bool leads = group_.rank() == 0;
  const std::vector<int64_t> durable = store_->list();
  std::vector<std::pair<int64_t, CheckpointStore*>> candidates;
  if (memory != nullptr) {
    for (const int64_t step : memory->list()) candidates.emplace_back(step, memory);
  }
  for (const int64_t step : durable) candidates.emplace_back(step, store_.get());
  // The export needs the last step's durable checkpoint, so that one is checked by being loaded.
  std::ranges::stable_sort(candidates, std::greater<>(), [&](const auto& each) {
    return std::pair(each.first, each.second == store_.get() && each.first == trainer_.options().steps);
  });

  std::vector<std::string> damages;  // of the first durable ones
  int64_t step = 0;
  for (const auto& [candidate, store] : candidates) {
    std::string damage = try_to_load(*store, candidate);
    if (damage.empty()) {
      step = candidate;
      break;
    }
    if (store == store_.get())
      damages.push_back(std::move(damage));
    else if (leads)
      std::cout << formatted("warning: the copy of step {} cannot be used ({})\n", candidate, damage);
  }
  if (step == 0 && !damages.empty()) {
    throw InputError(
        formatted("every checkpoint is damaged; the newest because {}. Restore one from a backup, "
                  "or choose another outputDir to start again",
                  damages.front()));
  }
  for (size_t i = 0; leads && i < damages.size(); ++i) {
    std::cout << formatted("warning: checkpoint {} is damaged ({}). It is now {}\n", durable[i], damages[i],
                           store_->set_aside(durable[i]).string());
  }
  std::cout.flush();
  if (leads) store_->prune();  // which may have been lowered for a full disk
  if (step > 0) trainer_.optimizer().publish();
  trainer_.set_step(step);
  newest_step_ = damages.size() < durable.size() ? durable[damages.size()] : 0;
  return step;
}

Manifest Checkpointer::begin_snapshot(Snapshot& snapshot, Json metrics) {
  const DistributedTrainer::Statistics statistics = trainer_.statistics();
  Manifest manifest;
  manifest.step = statistics.steps;
  manifest.optimizer_steps = statistics.optimizer.updates;
  manifest.identity = run_.identity;
  manifest.config = run_.config;
  manifest.source = run_.source;
  manifest.use = run_.use;
  manifest.dtype = run_.dtype;
  manifest.metrics = std::move(metrics);
  if (trainer_.scaling()) manifest.loss_scale = trainer_.scaling()->state();
  snapshot.begin(trainer_.optimizer().pieces_to_store(), trainer_.pipeline().buffers_to_store());
  return manifest;
}

void Checkpointer::start_save(Json metrics) {
  finish_save();
  const auto began = std::chrono::steady_clock::now();
  Manifest manifest = begin_snapshot(snapshot_, std::move(metrics));
  snapshot_.allocate_in(*store_);
  snapshot_.fill();
  saving_ = std::async(std::launch::async, [this, began, manifest = std::move(manifest)]() mutable {
    const int64_t step = manifest.step;
    snapshot_.check_finite();
    snapshot_.seal(manifest);
    store_->commit(std::move(manifest));
    longest_save_ = std::max<Seconds>(longest_save_, std::chrono::steady_clock::now() - began);
    return step;
  });
}

int64_t Checkpointer::poll() {
  const bool is_done =
      saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return is_done ? finish_save() : newest_step_;
}

int64_t Checkpointer::finish_save() {
  if (saving_.valid()) newest_step_ = saving_.get();
  return newest_step_;
}

}  // namespace deepscale
