#pragma once

#include "core/json.h"
#include "deepscale/distributed/group.h"
#include "deepscale/parallel/block_state.h"
#include "formats/output/generation.h"

namespace deepscale {

/// Saves and resumes a run's state on all ranks together: each rank makes the same calls.
class Checkpointer {
 public:
  struct Run {
    Json identity;
    Json config;
    int64_t steps;
    int64_t keep;
    bool force_resume;
  };

  /// Claims the output folder. If that holds another run, it throws InputError and changes nothing.
  Checkpointer(const OutputFolder& folder, Run run, const RankEnvironment& place, Group& group);

  const Generation& generation() const { return generation_; }

  /// Loads the newest checkpoint that is whole on every rank and returns its step, or 0 if none exists.
  /// Damaged ones are set aside. If all are damaged it throws InputError and leaves them, so the next start
  /// does too.
  int64_t resume(const std::vector<BlockState>& states);

  /// Returns once the checkpoint is published.
  void save(const std::vector<BlockState>& states, int64_t step);

 private:
  Generation claim(const OutputFolder& folder, const RankEnvironment& place);
  void check_resumable(const fs::path& checkpoint, const Json& identity, int64_t step) const;
  /// What is wrong with the checkpoint on any rank; empty if it loaded on all.
  std::string try_to_load(const std::vector<BlockState>& states, int64_t step);

  Run run_;
  Group& group_;
  Generation generation_;
};

}  // namespace deepscale
