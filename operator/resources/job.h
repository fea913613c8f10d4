#pragma once

#include <optional>
#include <string>

#include "lib/job/spec.h"
#include "operator/resources/pod_template.h"
#include "operator/resources/status.h"

namespace deepscale::op {

/// A DeepScaleJob as the operator works with it.
struct Job {
  Json object;
  std::string ns;
  std::string name;
  std::string uid;
  Time created;
  bool is_deleted = false;
  std::optional<Seconds> ttl;
  JobStatus status;

  std::string problem;  ///< Why the job can never run. If there is one, what follows is not set.
  JobSpec spec;
  PodTemplate pod_template;
  /// The spec before `status.plan` is applied to it, and whether that plan was made for this spec.
  JobSpec written_spec;
  bool is_planned = false;
  PodDefaults defaults;
};

/// Never throws for what a user can put in the object.
Job read_job(Json object, const PodDefaults& defaults);

}  // namespace deepscale::op
