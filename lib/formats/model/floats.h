#pragma once

// A model's weights as numbers, for what must work without LibTorch.

#include <functional>
#include <span>
#include <vector>

#include "lib/formats/tensors/safetensors.h"
#include "lib/training/options.h"

namespace deepscale {

/// "F32", "BF16" or "F16".
std::string dtype_of(Precision precision);

/// From bytes of one of those types.
void decode_floats(Bytes stored, std::string_view dtype, std::span<float> values);

/// Rounds to the nearest of that type. Returns false if a value is then not finite.
bool encode_floats(std::span<const float> values, std::string_view dtype, std::span<std::byte> stored);

/// What a row that is added to an embedding starts as: the mean of the others, as in transformers.
std::vector<float> mean_row(const TensorView& matrix);

/// Has the machine's cores share `rows` rows of so many elements each.
void in_parallel(int64_t rows, int64_t width, const std::function<void(Range rows)>& work);

}  // namespace deepscale
