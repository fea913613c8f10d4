#pragma once

#include "lib/planner/hardware.h"
#include "lib/planner/workload.h"

namespace deepscale::cli {

/// The input of dlcalc's `3dtrn`, versions 0.1.9 and 0.2.0.
struct DlcalcFile {
  ModelConfig model;
  planner::Workload work;  ///< Without its slots, which the hardware gives.
  std::string node_type;
  std::vector<std::string> notes;  ///< They name the keys that were passed over, as dlcalc passes over them.
};

/// Throws an InputError that names the key.
DlcalcFile parse_dlcalc_file(const Json& document, const planner::Engine& engine);

}  // namespace deepscale::cli
