#pragma once

// The runtime's own code, with a thread for each rank and no model. Each trial returns its figures.

#include <functional>

#include "lib/base/json.h"
#include "trainer-image/runtime/parallel/world.h"

namespace deepscale::light_ranks {

/// Has each of so many threads join a World, eight to a node, and work in it.
void on_ranks(int ranks, const std::function<void(const std::shared_ptr<World>&)>& work);

/// The rendezvous, a step's reduction, and a checkpoint in `folder` that is cut like one of Llama 3.1 405B.
/// The ranks must be a multiple of 128.
Json measure_limits(int ranks, const fs::path& folder);

/// A pipeline whose layers sleep.
Json measure_bubble(const Layout& layout, int64_t micro_batches);

}  // namespace deepscale::light_ranks
