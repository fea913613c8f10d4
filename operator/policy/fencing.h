#pragma once

// Keeps a new attempt from writing to the output folder while the ranks of earlier pods still may.

#include "operator/state/observation.h"

namespace deepscale::op {

/// The running pods from before a suspension, or of a deleted job of this name, that have time left to save.
std::vector<const Pod*> find_predecessors(const Observation& seen);

/// A kubelet reports the training container's end only once the sidecars have ended too, so this goes by
/// whether the agent still listens.
bool may_still_save(const Pod& predecessor, const Observation& seen);

/// After how long an agent that is cut off kills its ranks. The built-in trainer needs no such limit, since
/// it shuts earlier attempts out of its folder.
std::optional<Seconds> halt_after(const JobSpec& spec);

/// Whether a pod that was just given up is neither known to have ended, nor has had that time.
bool may_be_writing_unseen(const Observation& seen);

}  // namespace deepscale::op
