#pragma once

#include <string>

#include "operator/resources/job.h"

namespace deepscale::op {

/// Closes the job's pods to all but each other, the operator's pods in `operator_ns` on the agent's port, and
/// anybody on the ports that the template declares. It is written as the API server stores it, so its `spec`
/// can be compared with that of one which exists.
Json network_policy_object(const Job& job, const std::string& operator_ns);

}  // namespace deepscale::op
