#pragma once

// Where files are on a cluster.

#include "lib/base/json.h"

namespace deepscale::jobs {

struct VolumeLocation {
  std::string folder;  ///< In the job's containers and in a volume pod alike.
  Json volume;         ///< A pod's volume without its name.
  Json mount;          ///< Likewise.
  Json job;            ///< Null for a bare claim.
};

VolumeLocation claim_location(const std::string& claim);

/// Throws InputError if the job's output is on no volume.
VolumeLocation output_location(const Json& job);

/// Of the pod template of a job, or of a Deployment. Null if it has none.
const Json& first_container(const Json& job);

}  // namespace deepscale::jobs
