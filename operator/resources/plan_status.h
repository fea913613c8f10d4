#pragma once

#include <optional>
#include <string>

#include "lib/planner/admission.h"

namespace deepscale::op {

/// `status.plan`. The CRD describes each field.
struct PlanStatus {
  std::string basis;
  std::string hardware;
  std::optional<planner::Choice> choice;
  std::string memory_bytes;
  int min_nodes = 0;
  std::string pipeline_weight;
  std::string flops_per_token;
  std::string peak_flops_per_node;
  std::string warning;
  std::string refusal;
  std::string model;
  int64_t sequence_length = 0;

  bool operator==(const PlanStatus&) const = default;
};

PlanStatus parse_plan_status(const Json& plan);
Json to_json(const PlanStatus& plan);
Json to_json(const planner::Choice& choice);

/// A hash of all that a plan depends on and a user can edit.
std::string plan_basis(const JobSpec& spec);

/// The spec with the plan's choice, pipeline weight and fewest nodes. Throws its refusal as an InputError.
JobSpec with_plan(JobSpec spec, const PlanStatus& plan);

}  // namespace deepscale::op
