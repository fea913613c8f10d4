#include "trainer-image/runtime/rank/checked_step.h"

#include <iostream>

#include "lib/base/format.h"
#include "trainer-image/runtime/rank/bit_flips.h"

namespace deepscale {

StepChecker::StepChecker(DistributedTrainer& trainer, const std::vector<double>& norms) : trainer_(trainer) {
  for (const double norm : norms) norms_.add(norm);
}

StepRun StepChecker::run(int64_t step, const std::function<StepRun(RunOptions)>& run_once) {
  using Kind = StepRuling::Kind;
  const RankEnvironment& place = trainer_.mesh().world->place();
  const StepContext context{trainer_.mesh().layout, place.local_world_size, norms_.limit()};
  std::vector<StepFigures> runs;
  StepRuling ruling;
  StepRun last;
  do {
    if (!runs.empty()) trainer_.optimizer().discard_gradients();
    const bool is_shifted = ruling.kind == Kind::kRepeatShifted;
    last = run_once({.measures_ranks = place.world_size > 1,
                     .data_shift = is_shifted ? 1 : 0,
                     .alter_gradient = bit_flip_for(place.rank, step, static_cast<int>(runs.size()))});
    runs.push_back({last.result.loss, last.result.gradient_norm, {}, is_shifted});
    if (runs.size() == 1 && judge_step(runs, context).kind == Kind::kAccept) break;
    const auto [loss, output, gradient] = last.own;
    for (const auto& rank : trainer_.mesh().everyone.all_gather_values(std::vector{loss, output, gradient}))
      runs.back().ranks.push_back({rank[0], rank[1], rank[2]});
    ruling = judge_step(runs, context);
  } while (ruling.kind == Kind::kRepeat || ruling.kind == Kind::kRepeatShifted);

  const std::string first =
      formatted("a loss of {:g} and a gradient norm of {:g}", runs[0].loss, runs[0].gradient_norm);
  if (ruling.kind == Kind::kGiveUp) {
    throw Miscomputed(formatted("step {} gave {}, and {}", step, first,
                                runs.back().is_shifted ? "the same ranks gave such a result for other samples"
                                                       : "no sound result that repeats"),
                      ruling.node < 0                                      ? kExitUnrepeatable
                      : ruling.node == place.rank / place.local_world_size ? kExitMiscomputed
                                                                           : kExitPeerLost);
  }
  norms_.add(last.result.gradient_norm);
  if (!ruling.has_miscomputed) return last;
  wrong_ = {step, ruling.node, ++counts_[ruling.node]};
  if (place.rank == 0) {
    std::cout << formatted("warning: {} computed step {} wrongly, with {}. The step was run again\n",
                           ruling.node < 0 ? "some node" : formatted("node {}", ruling.node), step, first)
              << std::flush;
  }
  return last;
}

}  // namespace deepscale
