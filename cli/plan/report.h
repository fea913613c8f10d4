#pragma once

// A plan as JSON, and for a person.

#include "lib/planner/outlook.h"

namespace deepscale::cli {

struct Question {
  ModelBlocks model;
  planner::Workload work;
  planner::Hardware hardware;
  planner::Reliability reliability;
  std::optional<int64_t> every_steps;  ///< Between checkpoints. Absent: as recommended.
  std::vector<std::string> notes;      ///< What was assumed.
  bool is_from_dlcalc = false;         ///< Then advice names the keys of its file.
};

Json plan_json(const Question& question);
std::string plan_text(const Question& question);

Json search_json(const Question& question, const std::vector<planner::Estimate>& found);
std::string search_text(const Question& question, const std::vector<planner::Estimate>& found);

}  // namespace deepscale::cli
