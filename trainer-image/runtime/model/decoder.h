#pragma once

#include "core/model/config.h"
#include "deepscale/parallel/tensor.h"

namespace deepscale {

struct Decoder {
  std::vector<Block>
      blocks;       ///< The embedding, each layer, and the head: from tokens [batch, length] to logits.
  Vocabulary head;  ///< Whose logits those are.
};

/// `sharding` must have been made from the config's parameter_shapes.
Decoder make_decoder(const ModelConfig& config, ModelSharding& sharding);

}  // namespace deepscale
