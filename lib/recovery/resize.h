#pragma once

#include <optional>

#include "lib/job/spec.h"

namespace deepscale {

/// The job's layout on another number of nodes: only data parallelism gives way.
Layout layout_on(const JobSpec& job, int nodes);

/// The most nodes, out of `available`, that the job may train on with the same model split and global batch.
std::optional<int> largest_size(const JobSpec& job, int available);

int smallest_size(const JobSpec& job);

}  // namespace deepscale
