#pragma once

#include "deepscale/parallel/block_state.h"
#include "formats/output/checkpoint.h"

namespace deepscale {

/// Writes this rank's share of the weights and moments, which all `ranks` hold alike, into `folder`.
/// Throws InputError rather than store a value that is not finite.
TensorIndex save_state(const std::vector<BlockState>& states, const fs::path& folder, int rank, int ranks);

/// Throws DamagedCheckpoint, and then leaves the state partly overwritten.
void load_state(const std::vector<BlockState>& states, CheckpointReader& checkpoint);

}  // namespace deepscale
