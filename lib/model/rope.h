#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/json.h"

namespace deepscale {

class Fields;

/// Rotary position embedding.
struct RopeConfig {
  std::vector<double> frequencies;  ///< The angle per position of each pair of channels. Empty: none turn.
  double amplitude = 1;             ///< YaRN scales the turned channels by this.
  double softmax_scale = 1;         ///< DeepSeek's YaRN scales the attention scores by this.
  bool adjacent_pairs = false;      ///< A pair is two neighbours, not one channel from each half.
  Json fields;                      ///< What was read, in one spelling.
};

/// Reads `rope_scaling` (transformers 4) or `rope_parameters` (5) for `channels` turning channels.
/// `theta` is the default for where they give none. With `strict`, an unknown field is refused.
RopeConfig parse_rope(const Fields& config, int64_t channels, double theta, int64_t context, bool strict);

/// Whichever of the two the config has.
Fields rope_fields(const Fields& config);

}  // namespace deepscale
