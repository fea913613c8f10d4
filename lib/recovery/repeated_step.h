#pragma once

// Tells faulty hardware from a step that really goes wrong. A step repeats bit for bit, so one that looks
// wrong is run again before its update.

#include <deque>
#include <vector>

#include "lib/training/grid.h"

namespace deepscale {

/// What a rank has computed by itself, before any sum over ranks.
struct RankFigures {
  double loss = 0;
  double output = 0;    ///< The squares of what it sent to the next stage.
  double gradient = 0;  ///< The squares of its gradients.
};

/// One run of a step.
struct StepFigures {
  double loss = 0;
  double gradient_norm = 0;
  std::vector<RankFigures> ranks;
  bool is_shifted = false;  ///< Each data-parallel rank had the next one's samples.
};

/// The gradient norms of the latest steps.
class RecentNorms {
 public:
  static constexpr size_t kKept = 21;

  void add(double norm);
  /// Beyond this a step looks wrong: ten times their median.
  double limit() const;

 private:
  std::deque<double> norms_;
};

struct StepContext {
  Layout layout;
  int slots_per_node = 1;
  double norm_limit = 0;
};

struct StepRuling {
  enum class Kind {
    kAccept,  ///< The last run is the true result, which may yet be a divergence.
    kRepeat,
    kRepeatShifted,  ///< To see whether an oddity follows the samples or stays with the hardware.
    kGiveUp,         ///< No run can be trusted.
  };
  Kind kind = Kind::kAccept;
  bool has_miscomputed = false;
  int node = -1;  ///< Where that starts, if it is on one node.

  bool operator==(const StepRuling&) const = default;
};

/// What follows on these runs of one step. It asks for five at most, and judges a single run without its
/// ranks' figures.
StepRuling judge_step(const std::vector<StepFigures>& runs, const StepContext& context);

}  // namespace deepscale
