#pragma once

#include "cli/remote/cluster.h"

namespace deepscale::jobs {

/// Prints a job's log, and with `follow` what comes until it has finished. Returns the job as last seen.
Json print_logs(Cluster& cluster, Json job, const LogFlags& flags, bool as_json);

}  // namespace deepscale::jobs
