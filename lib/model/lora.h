#pragma once

// Low-rank adaptation, with PEFT's names: a frozen matrix W computes as W + scale * B A.

#include <optional>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/model/shapes.h"

namespace deepscale {

inline constexpr std::string_view kLoraA = ".lora_A.weight";
inline constexpr std::string_view kLoraB = ".lora_B.weight";

struct LoraSpec {
  int64_t rank = 0;
  std::optional<double> alpha;  ///< Absent: twice the rank.
  double dropout = 0;           ///< Routed experts take none.
  /// A layer is adapted if its name is one of these, or ends in a dot and one. Empty: every linear layer.
  std::vector<std::string> targets;
  bool trains_embeddings = false;  ///< The embedding and the head are not frozen, since they have new rows.

  double scale() const { return alpha ? *alpha / static_cast<double>(rank) : 2; }
};

/// As a checkpoint stores it.
Json lora_json(const LoraSpec& lora);
LoraSpec lora_in(const Json& stored);

/// The name of the linear layer whose weight this is.
std::string linear_name(const ParameterShape& weight);

/// A and B, which are cut as the weight is, or nothing if it is no target.
std::vector<ParameterShape> adapters_of(const ParameterShape& weight, const LoraSpec& lora);

/// Those parameters with what is not trained marked as frozen, and with their adapters.
std::vector<ParameterShape> with_adapters(std::vector<ParameterShape> parameters, const ModelConfig& config,
                                          const LoraSpec& lora);

/// The targets, or what the default stands for in this model. Throws InputError for one that names no layer,
/// and for a choice that PEFT could not load.
std::vector<std::string> checked_targets(const ModelConfig& config, const LoraSpec& lora);

}  // namespace deepscale
