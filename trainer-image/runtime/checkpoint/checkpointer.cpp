#include "trainer-image/runtime/checkpoint/checkpointer.h"

#include <iostream>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/training/identity.h"

namespace deepscale {

Checkpointer::Checkpointer(const OutputFolder& folder, Run run, DistributedTrainer& trainer)
    : run_(std::move(run)),
      trainer_(trainer),
      group_(trainer.mesh().world->form_host_group()),
      generation_(claim(folder)) {}

Generation Checkpointer::claim(const OutputFolder& folder) {
  const RankEnvironment& place = trainer_.mesh().world->place();
  int64_t number = 0;
  if (group_.rank() == 0) {
    folder.refuse_foreign_files();
    for (const int64_t step : folder.checkpoint_steps()) {
      try {
        const CheckpointReader newest(folder.checkpoint(step));
        check_resumable(folder.checkpoint(step), newest.manifest().identity, step);
        break;
      } catch (const DamagedCheckpoint&) {
        continue;  // `resume` reports it
      }
    }
    const Generation claimed =
        Generation::claim(folder, {place.run, place.attempt, place.job}, run_.on_progress);
    heartbeat_.emplace(claimed.claim_file());
    number = claimed.number();
  }
  return {folder, place.run, group_.value_of_rank_0(number)};
}

void Checkpointer::check_resumable(const fs::path& checkpoint, const Json& identity, int64_t step) const {
  deepscale::check_resumable(identity, run_.identity, run_.force_resume, checkpoint.string());
  if (const int64_t steps = trainer_.options().steps; steps > 0 && step > steps) {
    throw InputError(
        formatted("{} is already past train.steps, which is {}. Raise that, or choose another outputDir",
                  checkpoint.string(), steps));
  }
}

std::string Checkpointer::try_to_load(int64_t step) {
  const fs::path folder = generation_.folder().checkpoint(step);
  if (!fs::exists(folder)) {  // no fault of the files, so nothing must be set aside for it
    throw std::runtime_error(
        formatted("rank {} does not see {}, which rank 0 does. Check that all nodes share the volume",
                  group_.rank(), folder.string()));
  }
  std::string damage;
  try {
    CheckpointReader checkpoint(folder);
    if (checkpoint.manifest().step != step) {
      throw DamagedCheckpoint(formatted("{}: holds step {}", folder.string(), checkpoint.manifest().step));
    }
    check_resumable(folder, checkpoint.manifest().identity, step);
    load_state(trainer_.optimizer().pieces_to_fill(), checkpoint, run_.on_progress);
    load_buffers(trainer_.pipeline().buffers(), checkpoint);
    trainer_.optimizer().set_updates(checkpoint.manifest().optimizer_steps);
    const auto& loss_scale = checkpoint.manifest().loss_scale;
    if (trainer_.scaling() && loss_scale) trainer_.scaling()->restore(*loss_scale);
  } catch (const DamagedCheckpoint& error) {
    damage = error.what();
  }
  for (const std::string& each : group_.all_gather_values(damage)) {
    if (!each.empty()) return each;
  }
  return "";
}

int64_t Checkpointer::resume() {
  const bool leads = group_.rank() == 0;
  const std::vector<int64_t> steps = leads ? generation_.folder().checkpoint_steps() : std::vector<int64_t>();
  std::vector<std::string> damages;
  int64_t step = 0;
  while ((step = group_.value_of_rank_0(damages.size() < steps.size() ? steps[damages.size()] : 0)) > 0) {
    std::string damage = try_to_load(step);
    if (damage.empty()) break;
    damages.push_back(std::move(damage));
  }
  if (step == 0 && !damages.empty()) {
    throw InputError(
        formatted("every checkpoint is damaged; the newest because {}. Restore one from a backup, "
                  "or choose another outputDir to start again",
                  damages.front()));
  }
  for (size_t i = 0; leads && i < damages.size(); ++i) {
    std::cout << formatted("warning: checkpoint {} is damaged ({}). It is now {}\n", steps[i], damages[i],
                           generation_.set_aside(steps[i]).string());
  }
  std::cout.flush();
  if (leads) generation_.prune_checkpoints(run_.keep);  // which may have been lowered for a full disk
  if (step > 0) trainer_.optimizer().publish();
  trainer_.set_step(step);
  return newest_step_ = step;
}

void Checkpointer::start_save(Json metrics) {
  finish_save();
  const auto began = std::chrono::steady_clock::now();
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
  snapshot_.take(trainer_.optimizer().pieces_to_store(),
                 trainer_.mesh().stage.rank() == 0 ? trainer_.pipeline().buffers() : Buffers());
  saving_ = std::async(std::launch::async, [this, began, manifest = std::move(manifest)]() mutable {
    const int64_t step = write_and_publish(std::move(manifest));
    longest_save_ = std::max<Seconds>(longest_save_, std::chrono::steady_clock::now() - began);
    return step;
  });
}

int64_t Checkpointer::write_and_publish(Manifest manifest) const {
  if (group_.rank() == 0) generation_.make_room(run_.keep);
  const fs::path staged =
      generation_.stage_checkpoint(group_.value_of_rank_0(manifest.step));  // only after that
  try {
    const auto indexes = group_.all_gather_values(index_text(
        snapshot_.write(staged / formatted("shard-{:05}.safetensors", group_.rank()), run_.on_progress)));
    if (group_.rank() == 0) {
      for (const std::string& index : indexes) merge_index(index, manifest.tensors);
      write_new_file(staged / kManifestName, manifest_text(manifest));
      generation_.publish_checkpoint(manifest.step);
      generation_.prune_checkpoints(run_.keep);
    }
  } catch (const std::exception&) {
    // On a full disk the next start needs the room. The folder stays, or another rank would fail for lack of
    // it.
    std::error_code ignored;
    for (const fs::directory_entry& file : fs::directory_iterator(staged, ignored)) fs::remove(file, ignored);
    throw;
  }
  return group_.value_of_rank_0(manifest.step);  // no rank exits, and so ends the attempt, before that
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
