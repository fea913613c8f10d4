#pragma once

#include "lib/base/json.h"

namespace deepscale::jobs {

/// What `status`, `list` and the page show of a job; docs/watching.md has the fields. `curves` are as History
/// describes them, and are fresher than the job's status. Either may be null.
Json summarise(const Json& job, const Json& curves);

}  // namespace deepscale::jobs
