#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace deepscale {

using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);
std::string describe(const Shape& shape);

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool contains(int64_t value) const { return begin <= value && value < end; }
  bool operator==(const Range&) const = default;
};

/// Share number `index` of `count` things among `parts`. The first shares get the odd ones.
Range share_of(int64_t count, int64_t parts, int64_t index);

/// A rectangular part of a tensor.
struct Box {
  Shape offset;
  Shape size;

  static Box whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }
  bool operator==(const Box&) const = default;
};

/// The number of elements before `position` in the row-major storage of `box`.
int64_t index_in(const Box& box, const Shape& position);

/// What two boxes of the same tensor share, if anything.
std::optional<Box> intersect(const Box& a, const Box& b);

/// The few boxes that together are `elements` of the box in row-major order, in that order.
std::vector<Box> cut_elements(const Box& box, Range elements);

}  // namespace deepscale
