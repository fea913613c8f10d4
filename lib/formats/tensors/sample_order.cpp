#include "lib/formats/tensors/sample_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/base/random.h"

namespace deepscale {

HoldOut HoldOut::of(int64_t total, double fraction) {
  if (total < 2) return {total, 0};
  return {total, std::clamp<int64_t>(std::llround(fraction * static_cast<double>(total)), 1, total - 1)};
}

int64_t HoldOut::sample(int64_t index, bool is_held) const {
  const auto on_that_side_up_to = [&](int64_t last) {
    const auto held_so_far =
        static_cast<int64_t>((static_cast<__int128>(last + 1) * held + total / 2) / total);
    return is_held ? held_so_far : last + 1 - held_so_far;
  };
  int64_t low = 0;
  for (int64_t high = total - 1; low < high;) {
    const int64_t middle = std::midpoint(low, high);
    if (on_that_side_up_to(middle) > index) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Each source takes its share of the positions that those before it have left, at even intervals.
Draw draw_at(std::span<const double> weights, uint64_t seed, int64_t position) {
  constexpr int kBits = 40;
  const uint64_t stream = random_stream(seed, "mix");
  for (size_t source = 0; source + 1 < weights.size(); ++source) {
    const std::span rest = weights.subspan(source);
    const int64_t share =
        std::llround(std::ldexp(rest[0] / std::accumulate(rest.begin(), rest.end(), 0.0), kBits));
    const uint64_t phase = random_bits(stream, source) >> (64 - kBits);
    const auto taken_before = [&](int64_t end) {
      return static_cast<int64_t>((static_cast<__int128>(end) * share + phase) >> kBits);
    };
    const int64_t earlier = taken_before(position);
    if (taken_before(position + 1) > earlier) return {source, earlier};
    position -= earlier;
  }
  return {weights.size() - 1, position};
}

}  // namespace deepscale
