#pragma once

#include <string>

#include "lib/kube/client.h"

namespace deepscale::op {

/// The key from which all job keys derive. It is created in `ns` if it is not there.
std::string load_master_key(kube::Client& client, const std::string& ns);

}  // namespace deepscale::op
