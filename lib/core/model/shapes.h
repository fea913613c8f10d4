#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace deepscale {

struct ModelConfig;

using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);
std::string describe(const Shape& shape);

/// A rectangular part of a tensor.
struct Box {
  Shape offset;
  Shape size;

  static Box whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }
  bool operator==(const Box&) const = default;
};

/// What two boxes of the same tensor share, if anything.
std::optional<Box> intersect(const Box& a, const Box& b);

struct ParameterShape {
  std::string name;  ///< As in a Hugging Face checkpoint.
  Shape shape;
};

/// Every parameter of the model once, so without the output projection where that is the embedding.
std::vector<ParameterShape> parameter_shapes(const ModelConfig& config);

int64_t parameter_count(const ModelConfig& config);

}  // namespace deepscale
