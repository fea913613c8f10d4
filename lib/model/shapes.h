#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/model/box.h"

namespace deepscale {

struct ModelConfig;

/// How tensor parallelism cuts a parameter.
struct Cut {
  int dimension = -1;  ///< -1: every rank holds all of it.
  int64_t unit = 1;    ///< Cuts fall at multiples of this, such as a head's size.
  int parts = 1;       ///< It is so many tensors side by side, each cut by itself.
};

struct ParameterShape {
  std::string name;  ///< As in a Hugging Face checkpoint.
  Shape shape;
  Cut cut;
  int64_t layer = -1;   ///< -1 before the layers, and their number after them.
  int64_t expert = -1;  ///< Whose it is, if it is a routed expert's.
  // It starts as normal noise, but for one row of zeros.
  double mean = 0;
  double deviation = 0;
  std::optional<int64_t> zero_row;
};

/// What rank `rank` of `ranks` in a tensor group holds of that part of the parameter.
Box tensor_shard(const ParameterShape& parameter, int ranks, int rank, int part = 0);

/// Every parameter of the model once, so without the output projection where that is the embedding.
std::vector<ParameterShape> parameter_shapes(const ModelConfig& config);

int64_t parameter_count(const ModelConfig& config);

/// The prefix of a layer's tensors, and after it that of one of its experts.
std::string layer_name(const ModelConfig& config, int64_t layer);
std::string expert_name(const ModelConfig& config, int64_t expert);

}  // namespace deepscale
