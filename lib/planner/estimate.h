#pragma once

#include "lib/planner/memory.h"
#include "lib/planner/timing.h"

namespace deepscale::planner {

/// What the cost model says of one workload on one kind of hardware.
struct Estimate {
  Workload work;
  Memory memory;
  Timing timing;
  double capacity = 0;  ///< A rank's memory.
  double usable = 0;    ///< The part of it that tensors can have.
  double host_capacity = 0;
  double mfu = 0;

  /// Of a node's memory. On a CPU host the ranks draw on it too.
  double host_need() const { return memory.host + (work.on_cpu ? memory.total() * work.slots_per_node : 0); }
  bool fits_host() const;
  bool fits_device() const { return memory.total() <= usable; }
  bool fits() const { return fits_device() && fits_host(); }

  double tokens_per_second() const { return work.tokens_per_step() / timing.total(); }
  /// The share of a step in which a stage would be idle if all took equally long.
  double pipeline_bubble() const;
  /// The name of the largest part of a step, and of the largest that is not compute.
  Timing::Part limit() const;
  Timing::Part largest_overhead() const;
};

/// Settles what `work` leaves to the hardware: the kind of device, and with it the default precision.
Workload on_hardware(Workload work, const Hardware& hardware);

/// The workload's layout must suit the model.
Estimate estimate(const ModelBlocks& model, const Workload& work, const Hardware& hardware);

/// The share of the ranks' peak FLOPs that training at this speed puts to use.
double model_flops_utilization(const ModelBlocks& model, const Workload& work, const Hardware& hardware,
                               double tokens_per_second);

}  // namespace deepscale::planner
