#pragma once

// Random numbers without state: each is a function of a stream and a position in it. Any rank can thus
// draw any part, and a checkpoint has no generator to save. Stored runs depend on these exact values.

#include <cstdint>
#include <string_view>

namespace deepscale {

/// The stream that `seed` gives to the thing called `name`.
uint64_t random_stream(uint64_t seed, std::string_view name);

uint64_t random_bits(uint64_t stream, uint64_t position);

/// A draw from the normal distribution with mean 0 and deviation 1.
double random_normal(uint64_t stream, uint64_t position);

/// Where the stream's permutation of 0..size-1 sends `position`.
uint64_t random_permutation(uint64_t stream, uint64_t size, uint64_t position);

}  // namespace deepscale
