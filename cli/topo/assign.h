#pragma once

#include "cli/topo/job.h"

namespace deepscale::topo {

/// Which nodes may be taken. Empty text allows any.
struct Wishes {
  std::string instance_type;
  std::string region;
  std::string zone;
  std::vector<std::string> selectors;  ///< "LABEL=VALUE".
  std::vector<std::string> tolerated;  ///< The keys of taints.
  std::string within;
};

/// Why a pod with these wishes, which asks for nothing, could not run on the host; empty if it could.
std::string why_unavailable(const Host& host, const Wishes& wishes);

/// Chooses and orders free nodes. Where the nodes have GPUs, free means that one is left for each rank.
/// Throws an InputError that says what is lacking if there are too few.
Job assign(const Snapshot& cluster, const Shape& shape, const Wishes& wishes);

std::string assignment_text(const Network& network, const Job& job);
std::string assignment_hostfile(const Job& job);
Json assignment_json(const Network& network, const Job& job);

}  // namespace deepscale::topo
