#pragma once

#include <torch/types.h>

#include <functional>
#include <string>
#include <vector>

namespace deepscale {

struct Parameter {
  std::string name;
  torch::Tensor tensor;
};

/// One stage of a model, which is a sequence of them. The runtime runs, stores and reduces a model block
/// by block. A parameter that several blocks use is listed by the first.
struct Block {
  std::function<torch::Tensor(const torch::Tensor&)> forward;
  std::vector<Parameter> parameters;
};

}  // namespace deepscale
