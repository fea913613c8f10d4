#pragma once

#include "core/model/config.h"
#include "deepscale/model/block.h"

namespace deepscale {

/// The blocks that turn tokens [batch, sequence_length] into logits: the embedding, each layer, and the
/// head. They compute in `type`. Their parameters are not initialised.
std::vector<Block> make_decoder(const ModelConfig& config, int64_t sequence_length, torch::Device device,
                                torch::ScalarType type);

}  // namespace deepscale
