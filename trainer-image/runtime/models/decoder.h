#pragma once

#include "lib/model/config.h"
#include "trainer-image/runtime/parallel/tensor.h"

namespace deepscale {

struct Decoder {
  /// The embedding, each layer, and the head: from tokens [batch, length] to logits, or in a pass with
  /// targets to their summed cross-entropy.
  std::vector<Block> blocks;
  Vocabulary head;  ///< Whose logits those are.
};

/// `sharding` must have been made from the config's parameter_shapes, with or without adapters.
Decoder make_decoder(const ModelConfig& config, ModelSharding& sharding);

}  // namespace deepscale
