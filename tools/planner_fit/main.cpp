// Fits the planner's constants for time to measured runs of nanotron on p5.48xlarge.
//
// It reads {"runs": [{"job", "speed"}], "fits": [[numbers of runs]]}. For each fit to those runs it writes a
// line of {"constants", "speeds"}, with the tokens a second on each GPU that it then predicts for all runs.

#include <cmath>
#include <iostream>

#include "lib/base/error.h"
#include "lib/model/config.h"
#include "lib/planner/admission.h"

namespace deepscale::planner {
namespace {

struct Constants {
  Engine engine = engine_named("nanotron");
  Hardware hardware = find_hardware("p5.48xlarge").value();
};

struct Knob {
  const char* name;
  double guess;  // where every fit starts, so that none inherits what was fitted to other runs
  double most;
  double& (*of)(Constants&);
};

// clang-format off
const std::array<Knob, 11> kKnobs = {{
    {"activation_passes", 5, 40, [](Constants& all) -> double& { return all.engine.calibration.activation_passes; }},
    {"launch_seconds", 1e-3, 1, [](Constants& all) -> double& { return all.engine.calibration.launch_seconds; }},
    {"overlap", 0.5, 1, [](Constants& all) -> double& { return all.engine.calibration.overlap; }},
    {"network_efficiency", 0.5, 1, [](Constants& all) -> double& { return all.engine.calibration.network_efficiency; }},
    {"congestion", 0.2, 10, [](Constants& all) -> double& { return all.engine.calibration.congestion; }},
    {"network_latency", 1e-5, 1, [](Constants& all) -> double& { return all.hardware.network_latency; }},
    {"pipeline_stall", 1e-3, 1, [](Constants& all) -> double& { return all.engine.pipeline_stall; }},
    {"micro_batch_stall", 1, 100, [](Constants& all) -> double& { return all.engine.micro_batch_stall.seconds; }},
    {"micro_batch_stall_power", 2, 8, [](Constants& all) -> double& { return all.engine.micro_batch_stall.power; }},
    {"replica_stall", 1e-2, 100, [](Constants& all) -> double& { return all.engine.replica_stall.seconds; }},
    {"replica_stall_power", 2, 8, [](Constants& all) -> double& { return all.engine.replica_stall.power; }}}};
// clang-format on

struct Run {
  std::optional<ModelBlocks> model;  // none if the planner refuses the job
  Workload work;
  double speed = 0;

  double predicted(const Constants& constants) {
    if (!model) return 0;
    work.engine = constants.engine;
    return work.tokens_per_step() / estimate_timing(*model, work, constants.hardware).total() /
           work.layout.ranks();
  }
};

Run run_of(const Json& given) {
  try {
    const JobSpec job = parse_job(given.at("job"));
    const ModelConfig config = parse_inline_model(job.train.model);
    return {ModelBlocks(config), workload_of(job, config), given.at("speed")};
  } catch (const InputError&) {
    return {};
  }
}

/// By steps in one constant at a time, to the least sum of the errors' logarithms.
Constants fit(std::vector<Run>& runs, const std::vector<size_t>& chosen) {
  const auto error_of = [&](const Constants& constants) {
    double sum = 0;
    for (const size_t each : chosen)
      sum += runs.at(each).model ? std::abs(std::log(runs[each].predicted(constants) / runs[each].speed)) : 0;
    return sum;
  };
  Constants best;
  for (const Knob& knob : kKnobs) knob.of(best) = knob.guess;
  double least = error_of(best);
  for (const double step : {2.0, 1.4, 1.15, 1.05}) {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (const Knob& knob : kKnobs) {
        for (const double factor : {step, 1 / step}) {
          Constants tried = best;
          knob.of(tried) = std::min(knob.of(tried) * factor, knob.most);
          const double error = error_of(tried);
          if (!(error < least * 0.9995)) continue;
          best = tried;
          least = error;
          has_moved = true;
        }
      }
    }
  }
  return best;
}

}  // namespace
}  // namespace deepscale::planner

int main() try {
  using namespace deepscale;
  using namespace deepscale::planner;
  const Json input = Json::parse(std::cin);
  std::vector<Run> runs;
  std::ranges::transform(input.at("runs"), std::back_inserter(runs), run_of);
  for (const Json& chosen : input.at("fits")) {
    Constants constants = fit(runs, chosen);
    Json result;
    for (const Knob& knob : kKnobs) result["constants"][knob.name] = knob.of(constants);
    for (Run& run : runs) result["speeds"].push_back(run.predicted(constants));
    std::cout << result << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
