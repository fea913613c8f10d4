#pragma once

// deepscale plan and 3dtrn. Each returns what it prints, also for a job that does not fit, or throws
// InputError.

#include <string>
#include <vector>

#include "lib/planner/outlook.h"

namespace deepscale::cli {

struct PlanFlags {
  std::string file;
  std::vector<std::string> settings;
  std::string hardware;
  std::string engine = "deepscale";
  bool search = false;
  planner::Reliability reliability;
  std::string output;
};

std::string plan_job(const PlanFlags& flags);

std::string plan_dlcalc(const PlanFlags& flags);

}  // namespace deepscale::cli
