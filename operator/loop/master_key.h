#pragma once

#include <string>

#include "kube/client.h"

namespace deepscale::op {

/// The key from which all job keys derive. It is created in `ns` the first time, and never changes.
std::string load_master_key(kube::Client& client, const std::string& ns);

}  // namespace deepscale::op
