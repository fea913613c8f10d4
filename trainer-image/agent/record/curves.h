#pragma once

#include <atomic>

#include "trainer-image/agent/record/notes.h"
#include "trainer-image/agent/record/tensorboard.h"

namespace deepscale::agent {

/// Node 0's charge of a job's curves in one attempt. It claims them in the output folder, keeps TensorBoard's
/// files up to date, and stops for good once a later attempt or another job has claimed them.
class Curves {
 public:
  enum class Standing { kUnclaimed, kInCharge, kSuperseded };

  Curves(OutputFolder output, std::string run, int attempt, std::shared_ptr<Notes> notes)
      : output_(std::move(output)), run_(std::move(run)), attempt_(attempt), notes_(std::move(notes)) {}

  /// Does nothing until there is a metrics.jsonl. Returns whether there is more to do at once.
  bool update();

  /// Any thread may ask.
  Standing standing() const { return standing_; }

 private:
  bool hold_claim() const;

  OutputFolder output_;
  std::string run_;
  int attempt_;
  std::shared_ptr<Notes> notes_;
  std::atomic<Standing> standing_ = Standing::kUnclaimed;
  std::optional<TensorBoardCopy> tensorboard_;
  std::optional<std::chrono::steady_clock::time_point> failed_at_;
};

}  // namespace deepscale::agent
