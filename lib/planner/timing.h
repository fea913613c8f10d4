#pragma once

#include <array>

#include "lib/planner/hardware.h"
#include "lib/planner/workload.h"

namespace deepscale::planner {

/// Where the seconds of a step go, on the average stage. Traffic counts only as far as compute does not hide
/// it.
struct Timing {
  double compute = 0;
  double launch = 0;  ///< The device waits for the host to issue its kernels.
  double bubble = 0;  ///< A stage waits for the pipeline to fill and drain, and for slower stages.
  double tensor = 0;
  double pipeline = 0;
  double data = 0;
  double expert = 0;
  double context = 0;
  double offload = 0;
  double optimizer = 0;

  struct Part {
    std::string_view key;  ///< In JSON.
    std::string_view name;
    double seconds;
  };
  std::array<Part, 10> parts() const;
  double total() const;
};

/// The workload's layout must suit the model.
Timing estimate_timing(const ModelBlocks& model, const Workload& work, const Hardware& hardware);

/// The peak FLOPs of one rank in the workload's precision.
double peak_flops(const Workload& work, const Hardware& hardware);

/// Placement's W: in a step, the bytes between two nodes of neighbouring stages over those between two of a
/// data-parallel ring. Nothing where the job lacks one of the two.
std::optional<double> pipeline_weight(const ModelBlocks& model, const Workload& work);

}  // namespace deepscale::planner
