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
  /// LongRoPE turns a record of more than `short_context` positions by these instead. Both may be unset.
  std::vector<double> long_frequencies;
  int64_t short_context = 0;
  Json fields;  ///< What was read, in one spelling.
};

/// What the rest of a config says of its rotary embedding.
struct RopeSetting {
  int64_t channels = 0;  ///< Those that turn.
  double theta = 0;      ///< The default.
  int64_t context = 0;
  int64_t short_context = 0;  ///< Above 0, the only scaling is LongRoPE.
};

/// Reads the fields of `rope_scaling` (transformers 4) or `rope_parameters` (5). With `strict`, an unknown
/// field is refused.
RopeConfig parse_rope(const Fields& fields, const RopeSetting& setting, bool strict);

/// Whichever of the two the config has.
Fields rope_fields(const Fields& config);

}  // namespace deepscale
