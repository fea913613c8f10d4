#include "lib/base/random.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace deepscale {

uint64_t random_stream(uint64_t seed, std::string_view name) {
  uint64_t stream = random_bits(seed, 0);
  for (const unsigned char letter : name) stream = random_bits(stream, letter);
  return stream;
}

// SplitMix64.
uint64_t random_bits(uint64_t stream, uint64_t position) {
  uint64_t bits = stream + (position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// The Box-Muller transform.
double random_normal(uint64_t stream, uint64_t position) {
  const uint64_t bits = random_bits(stream, position);
  const double radius = std::sqrt(-2 * std::log((static_cast<double>(bits >> 32) + 0.5) * 0x1p-32));
  return radius * std::cos(2 * std::numbers::pi * static_cast<double>(bits & 0xFFFFFFFF) * 0x1p-32);
}

// A Feistel network over the next power of four, applied again until it lands inside the range. It needs
// no table, so billions of samples shuffle in constant memory.
uint64_t random_permutation(uint64_t stream, uint64_t size, uint64_t position) {
  constexpr uint64_t kRounds = 8;
  const int half = (std::bit_width(size) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t right = position & mask;
      const uint64_t left = (position >> half) ^ (random_bits(random_bits(stream, round), right) & mask);
      position = (right << half) | left;
    }
  } while (position >= size);
  return position;
}

}  // namespace deepscale
