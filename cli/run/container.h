#pragma once

// The parts of a pod's first container that mean something on one machine too.

#include "lib/job/spec.h"
#include "lib/process/child.h"

namespace deepscale::cli {

/// The variables that the container gives a `value`, as a kubelet would expand them.
Variables container_variables(const JobSpec& job);

/// Kubernetes' rule for commands and variables: $(NAME) becomes the value if there is one, and $$ becomes $.
std::string expand_references(std::string_view text, const Variables& variables);

}  // namespace deepscale::cli
