#include "trainer-image/runtime/rank/script_run.h"

#include <random>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/storage/anywhere.h"
#include "trainer-image/runtime/comm/agreement.h"

namespace deepscale {
namespace {

std::string one_name_for(const fs::path& path) {
  return is_s3(path) ? normal_path(path) : (fs::weakly_canonical(fs::absolute(path)) / "").parent_path();
}

fs::path newest_checkpoint_in(const fs::path& path) {
  if (anywhere::exists(path / kManifestName)) return path;
  const OutputFolder folder(path);
  const std::vector<int64_t> steps = folder.checkpoint_steps();
  if (steps.empty()) throw InputError(path.string() + " is no checkpoint, and no folder that has one");
  return folder.checkpoint(steps.front());
}

}  // namespace

ScriptRun::ScriptRun(DistributedTrainer& trainer, Settings settings)
    : trainer_(trainer),
      settings_(std::move(settings)),
      events_(settings_.is_jobs_folder),
      run_id_(formatted("script-{:08x}", everyone().value_of_rank_0(std::random_device()()))) {
  if (settings_.folder.empty()) return;
  trainer_.stop_when([this] { return is_stop_requested_.load(); });
  resume();
}

void ScriptRun::resume() {
  const bool has_agent = settings_.is_jobs_folder && !variable(kCopiesVariable).empty();
  events_.progress({});  // which tells the agent not to take the progress from metrics.jsonl
  together(everyone(), [&] {
    run_.emplace(OutputFolder(settings_.folder), run_for(settings_.keep),
                 has_agent ? MemoryCopy::kAuto : MemoryCopy::kNever, trainer_, events_);
  });
  if (run_->progress().step == 0 && run_->checkpointer().resumed().has_tried)
    throw PeerLost(
        "a damaged copy in memory has overwritten the first weights, so the script must start again");
  if (run_->progress().step > 0) run_->say("resuming from " + run_->origin());
  run_->save_if_overdue(settings_.every_steps);
}

Checkpointer::Run ScriptRun::run_for(int64_t keep) const {
  return {.identity = settings_.identity,
          .config = settings_.config,
          .source = settings_.source,
          .keep = keep,
          .force_resume = true,  // the settings are the script's own business
          .on_progress = std::bind_front(&Events::working, &events_),
          .check = std::bind_front(&ScriptRun::check_fits, this),
          .run_id = run_id_};
}

void ScriptRun::check_fits(const CheckpointReader& checkpoint) const {
  const auto refuse = [&](const std::string& difference) {
    throw InputError(formatted("{} is a checkpoint of another model: {}", checkpoint.location(), difference));
  };
  const TensorIndex& stored = checkpoint.manifest().tensors;
  for (const auto& [name, weight] : settings_.weights) {
    const auto found = stored.find(std::string(kWeightsPrefix) + name);
    if (found == stored.end()) refuse("it lacks " + name);
    if (found->second.shape != weight.shape)
      refuse(formatted("{} is {} there and {} here", name, describe(found->second.shape),
                       describe(weight.shape)));
    if (stored.contains(std::string(kFirstMomentPrefix) + name) != weight.is_trained)
      refuse(name +
             (weight.is_trained ? " is frozen there and trained here" : " is trained there and frozen here"));
  }
  for (const auto& [name, tensor] : stored) {
    if (name.starts_with(kWeightsPrefix) && !settings_.weights.contains(name.substr(kWeightsPrefix.size())))
      refuse("it also has " + name.substr(kWeightsPrefix.size()));
  }
}

StepResult ScriptRun::step(const std::function<StepRun(const RunOptions&)>& run, double tokens,
                           std::optional<double> rate) {
  if (has_finished_) throw InputError("the trainer has finished, and makes no more steps");
  copies_.clear();
  if (!run_) return trainer_.update(run({}), rate);
  const int64_t steps = trainer_.options().steps;
  if (steps > 0 && run_->progress().step == steps) {
    throw InputError(
        formatted("step {} was the last. Raise steps, or loop over range(trainer.step, steps), since "
                  "a trainer resumes from {}",
                  steps, settings_.folder));
  }
  StepResult result = run_->update(run({.note = [&] { return run_->note(); }}), rate);
  const StepMetrics metrics = ResumableRun::measure(result, tokens);
  if (run_->log()) run_->log()->record(metrics);
  run_->conclude(result, metrics);
  if (result.stop_requested) {
    finish();
  } else if (result.step == steps) {
    save_and_wait();
  } else if (result.step % settings_.every_steps == 0) {
    run_->save();
  }
  return result;
}

bool ScriptRun::stops_between_steps() {
  if (!run_) return false;
  events_.working("evaluating", 0, 1);
  run_->report_saves();
  if (!trainer_.is_stop_requested()) return false;
  finish();
  return true;
}

void ScriptRun::save_and_wait() {
  run_->save();
  if (run_->progress().step > 0) run_->finish_saving();
}

void ScriptRun::finish() {
  has_finished_ = true;
  if (!run_) return;
  save_and_wait();
  if (run_->log() && run_->is_saved()) run_->checkpointer().store().finish();
  if (trainer_.is_stop_requested() && run_->is_saved())
    run_->say(formatted("saved step {} and stopped", run_->progress().step));
  run_.reset();
}

bool ScriptRun::is_own_folder(const std::string& folder) const {
  return folder.empty() || (run_ && one_name_for(folder) == one_name_for(settings_.folder));
}

std::string ScriptRun::save(const std::string& path) {
  const int64_t step = trainer_.statistics().steps;
  if (step == 0) throw InputError("there is no step to save yet. For the first weights, use state_dict()");
  if (is_own_folder(path)) {
    if (settings_.folder.empty())
      throw InputError("the trainer has no output_dir, so save_checkpoint needs a folder");
    if (run_) save_and_wait();
    return OutputFolder(settings_.folder).checkpoint(step);
  }
  const OutputFolder folder(one_name_for(path));
  bool is_there = false;
  together(everyone(), [&] {
    const std::vector<int64_t> steps =
        everyone().rank() == 0 ? folder.checkpoint_steps() : std::vector<int64_t>();
    is_there = !steps.empty() && copies_.contains(one_name_for(folder.checkpoint(step)));
    if (is_there || steps.empty() || steps.front() < step) return;
    throw InputError(
        formatted("{} already has step {}, and the trainer is at step {}. Load that checkpoint first, "
                  "or choose another folder",
                  path, steps.front(), step));
  });
  if (everyone().value_of_rank_0(is_there ? 1 : 0) == 0) {
    together(everyone(), [&] {
      Checkpointer checkpointer(folder, run_for(INT32_MAX), trainer_);
      checkpointer.start_save();
      checkpointer.finish_save();
      if (everyone().rank() == 0) checkpointer.store().finish();
    });
  }
  return *copies_.insert(one_name_for(folder.checkpoint(step))).first;
}

void ScriptRun::load(const std::string& path) {
  const bool is_at_start = run_ && run_->progress().step == run_->progress().resumed_step;
  if (is_at_start && is_own_folder(path) && run_->progress().step > 0) return;
  std::string location;
  together(everyone(),
           [&] { location = everyone().rank() == 0 ? one_name_for(newest_checkpoint_in(path)) : ""; });
  location = from_rank_0(location, trainer_);
  std::optional<CheckpointReader> checkpoint;
  together(everyone(), [&] { check_fits(checkpoint.emplace(location)); });
  const int64_t step = checkpoint->manifest().step;
  if (is_at_start && run_->progress().step >= step)
    return run_->say(formatted("{} is not loaded, since the run has got further", location));
  if (run_ && run_->progress().step >= step) {
    throw InputError(
        formatted("the run in {} is at step {}, and cannot go back to step {}. Call finish() first, or use "
                  "another output_dir",
                  settings_.folder, run_->progress().step, step));
  }
  if (run_ && run_->progress().step > 0) run_->finish_saving();  // which read the state
  try {
    together(everyone(),
             [&] { load_checkpoint(trainer_, *checkpoint, std::bind_front(&Events::working, &events_)); });
  } catch (const std::exception&) {
    trainer_.mesh().world->interruption()->give_up(
        std::current_exception());  // the state is partly overwritten
    throw;
  }
  trainer_.optimizer().publish();
  copies_ = {location};
  if (run_) run_->go_on_from(step);
}

std::map<std::string, torch::Tensor> ScriptRun::whole_weights(bool keeps) {
  std::multimap<std::string, StatePiece> own;
  for (const StatePiece& piece : trainer_.optimizer().pieces_to_store()) own.emplace(piece.name, piece);
  std::map<std::string, torch::Tensor> weights;
  for (const auto& [name, weight] : settings_.weights) {
    const torch::Tensor whole = torch::zeros(weight.shape, torch::kFloat);
    for (auto [each, end] = own.equal_range(name); each != end; ++each) {
      const Box& box = each->second.box;
      torch::Tensor part = whole;
      for (int64_t d = 0; d < whole.dim(); ++d) part = part.narrow(d, box.offset[d], box.size[d]);
      part.copy_(each->second.state.weights);
    }
    everyone().merge_bits(bytes_in(whole));  // one rank has each element
    if (keeps) weights[name] = whole;
  }
  return weights;
}

Buffers ScriptRun::whole_buffers(const Buffers& of_any_stage) {
  const Buffers own = trainer_.pipeline().buffers_to_store();
  Buffers buffers;
  for (const auto& [name, like] : of_any_stage) {
    const torch::Tensor whole = torch::zeros(like.sizes(), like.scalar_type());
    if (own.contains(name)) whole.copy_(own.at(name).detach());
    everyone().merge_bits(bytes_in(whole));
    buffers[name] = whole;
  }
  return buffers;
}

}  // namespace deepscale
