#include "deepscale/checkpoint/checkpointer.h"

#include <iostream>

#include "core/error.h"
#include "core/format.h"
#include "core/training/identity.h"
#include "deepscale/checkpoint/state_io.h"

namespace deepscale {

Checkpointer::Checkpointer(const OutputFolder& folder, Run run, const RankEnvironment& place, Group& group)
    : run_(std::move(run)), group_(group), generation_(claim(folder, place)) {}

Generation Checkpointer::claim(const OutputFolder& folder, const RankEnvironment& place) {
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
    number = Generation::claim(folder, place.run, place.attempt).number();
  }
  return {folder, place.run, group_.broadcast(number)};
}

void Checkpointer::check_resumable(const fs::path& checkpoint, const Json& identity, int64_t step) const {
  deepscale::check_resumable(identity, run_.identity, run_.force_resume, checkpoint.string());
  if (step > run_.steps) {
    throw InputError(
        formatted("{} is already past train.steps, which is {}. Raise that, or choose another outputDir",
                  checkpoint.string(), run_.steps));
  }
}

std::string Checkpointer::try_to_load(const std::vector<BlockState>& states, int64_t step) {
  const fs::path folder = generation_.folder().checkpoint(step);
  std::string damage;
  try {
    CheckpointReader checkpoint(folder);
    if (checkpoint.manifest().step != step) {
      throw DamagedCheckpoint(formatted("{}: holds step {}", folder.string(), checkpoint.manifest().step));
    }
    check_resumable(folder, checkpoint.manifest().identity, step);
    load_state(states, checkpoint);
  } catch (const DamagedCheckpoint& error) {
    damage = error.what();
  }
  const std::vector<std::string> damages = group_.gather(damage);
  // Rank 0 has listed the folder. Where it alone can read it, the file system is at fault and not the files.
  const auto first = std::ranges::find_if(damages, [](const std::string& each) { return !each.empty(); });
  if (first == damages.end()) return "";
  if (first != damages.begin()) {
    throw std::runtime_error(
        formatted("rank {} cannot read a checkpoint that rank 0 can ({}). Check that all "
                  "nodes share the volume",
                  first - damages.begin(), *first));
  }
  return *first;
}

int64_t Checkpointer::resume(const std::vector<BlockState>& states) {
  const bool leads = group_.rank() == 0;
  const std::vector<int64_t> steps = leads ? generation_.folder().checkpoint_steps() : std::vector<int64_t>();
  std::vector<std::string> damages;
  int64_t step = 0;
  while ((step = group_.broadcast(damages.size() < steps.size() ? steps[damages.size()] : 0)) > 0) {
    std::string damage = try_to_load(states, step);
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
  return step;
}

void Checkpointer::save(const std::vector<BlockState>& states, int64_t step) {
  const fs::path staged = generation_.stage_checkpoint(step);
  const auto indexes = group_.gather(index_text(save_state(states, staged, group_.rank(), group_.size())));
  if (group_.rank() == 0) {
    Manifest manifest{step, step, run_.identity, run_.config};
    for (const std::string& index : indexes) merge_index(index, manifest.tensors);
    write_new_file(staged / kManifestName, manifest_text(manifest));
    generation_.publish_checkpoint(step, run_.keep);
  }
  group_.broadcast(step);  // no rank exits, and so ends the attempt, before that
}

}  // namespace deepscale
