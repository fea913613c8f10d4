#pragma once

// The keys of DeepSpeed 0.20, and what each means to the built-in trainer.

#include <string>
#include <vector>

#include "lib/base/json.h"

namespace deepscale::deepspeed {

enum class KeyKind {
  kHonoured,     ///< The built-in trainer reads it.
  kIdle,         ///< Tunes or watches DeepSpeed's engine. The training is the same without it.
  kUnsupported,  ///< Asks for a feature that the built-in trainer lacks.
  kRemoved,      ///< DeepSpeed itself has dropped the feature, and refuses the key.
  kUnknown,      ///< Not a key of DeepSpeed in that place.
};

struct KeyUse {
  std::string path;  ///< Such as "zero_optimization.stage".
  KeyKind kind;
  bool is_off = false;           ///< Its value asks for nothing, as `false` does.
  bool stops_deepspeed = false;  ///< Most sections refuse an unknown key; the top level passes over it.
  std::string advice;            ///< For an unknown key: a sentence with the real one, or what to do.
};

/// Every key of the config, in order of path. A section that is judged as a whole comes without its keys.
std::vector<KeyUse> survey_keys(const Json& config);

/// The config with old spellings (`cpu_offload`, `bfloat16`, `"zero_optimization": true`) made new, and with
/// quoted numbers and flags unquoted where DeepSpeed takes them. Throws InputError if it has old and new.
Json modernised(Json config);

/// Whether the value is left for the program that calls DeepSpeed to fill in.
inline bool is_auto(const Json& value) { return value == "auto"; }

/// Without the keys that are left so, at any depth.
Json without_auto(const Json& value);

}  // namespace deepscale::deepspeed
