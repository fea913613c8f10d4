#include "lib/model/box.h"

#include <algorithm>
#include <numeric>

#include "lib/base/json.h"

namespace deepscale {

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string describe(const Shape& shape) { return to_text(shape); }

int64_t index_in(const Box& box, const Shape& position) {
  int64_t index = 0;
  for (size_t d = 0; d < position.size(); ++d) index = index * box.size[d] + position[d] - box.offset[d];
  return index;
}

std::optional<Box> intersect(const Box& a, const Box& b) {
  Box shared;
  for (size_t d = 0; d < a.offset.size(); ++d) {
    const int64_t begin = std::max(a.offset[d], b.offset[d]);
    const int64_t end = std::min(a.offset[d] + a.size[d], b.offset[d] + b.size[d]);
    if (end <= begin) return std::nullopt;
    shared.offset.push_back(begin);
    shared.size.push_back(end - begin);
  }
  return shared;
}

Range share_of(int64_t count, int64_t parts, int64_t index) {
  const auto start = [&](int64_t part) { return count / parts * part + std::min(part, count % parts); };
  return {start(index), start(index + 1)};
}

std::vector<Box> cut_elements(const Box& box, Range elements) {
  std::vector<Box> boxes;
  while (elements.size() > 0) {
    // Go down the dimensions until whole slices of one start here and fit.
    Box next = box;
    int64_t slice = element_count(box.size);
    for (size_t d = 0; d < box.size.size(); ++d) {
      slice /= box.size[d];
      const int64_t index = elements.begin / slice % box.size[d];
      const bool fits = elements.begin % slice == 0 && elements.size() >= slice;
      next.offset[d] += index;
      next.size[d] = fits ? std::min(elements.size() / slice, box.size[d] - index) : 1;
      if (fits) break;
    }
    elements.begin += element_count(next.size);
    boxes.push_back(std::move(next));
  }
  return boxes;
}

}  // namespace deepscale
