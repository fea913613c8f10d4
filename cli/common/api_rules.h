#pragma once

#include "lib/base/json.h"

namespace deepscale::cli {

/// Refuses what `parse_job` takes and the API server does not, so that a job that runs here can be applied:
/// faulty labels, annotations and namespaces, and values beyond the CRD's bounds. Throws InputError.
void check_api_rules(const Json& job);

}  // namespace deepscale::cli
