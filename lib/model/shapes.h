#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "lib/model/box.h"

namespace deepscale {

struct ModelConfig;

/// How tensor parallelism cuts a parameter.
struct Cut {
  int dimension = -1;                         ///< -1: every rank holds all of it.
  int64_t unit = 1;                           ///< Cuts fall at multiples of this, such as a head's size.
  int parts = 1;                              ///< It is up to three tensors side by side, each cut by itself.
  std::array<int64_t, 3> shares = {1, 1, 1};  ///< The sizes of those, relative to each other.
};

struct ParameterShape {
  /// Whether it is the weight of a linear layer that an adapter can join, and how that is stored.
  enum class Layer { kNone, kLinear, kTransposed };

  std::string name;  ///< As in a Hugging Face checkpoint.
  Shape shape;
  Cut cut;
  int64_t layer = -1;   ///< -1 before the layers, and their number after them.
  int64_t expert = -1;  ///< Whose it is, if it is a routed expert's.
  // It starts as normal or uniform noise, but for one row of zeros.
  double mean = 0;
  double deviation = 0;
  std::optional<int64_t> zero_row;
  bool is_uniform = false;
  Layer linear = Layer::kNone;
  bool is_frozen = false;
};

/// Where random weights come from. A value depends only on the seed, the parameter's name and its position.
class RandomWeights {
 public:
  /// The parameter must outlive it.
  RandomWeights(const ParameterShape& parameter, int64_t seed);

  /// A vector is row 0.
  float at(int64_t row, int64_t column) const;

 private:
  const ParameterShape& parameter_;
  uint64_t stream_;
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
