#include "trainer-image/runtime/models/initial_weights.h"

#include <ATen/Parallel.h>

#include "lib/base/random.h"

namespace deepscale {

torch::Tensor stored_weights(const TensorView& stored, const Box& box) {
  // As bytes first, since the file need not align its tensors.
  const std::string& dtype = stored.info.dtype;
  Shape in_bytes = stored.info.shape;
  in_bytes.push_back(static_cast<int64_t>(dtype_size(dtype)));
  torch::Tensor part = torch::from_blob(const_cast<std::byte*>(stored.data.data()), in_bytes, torch::kByte);
  for (int64_t d = 0; d < std::ssize(box.size); ++d) part = part.narrow(d, box.offset[d], box.size[d]);
  const auto type = dtype == "F32" ? torch::kFloat : dtype == "F16" ? torch::kHalf : torch::kBFloat16;
  return part.clone(torch::MemoryFormat::Contiguous).view(type).squeeze(-1);
}

torch::Tensor random_weights(const ParameterShape& parameter, const Box& box, int64_t seed) {
  torch::Tensor tensor = torch::full(box.size, parameter.mean, torch::kFloat);
  if (parameter.deviation == 0) return tensor;
  float* values = tensor.data_ptr<float>();
  const uint64_t stream = random_stream(seed, parameter.name);
  const bool is_matrix = box.size.size() == 2;
  const int64_t width = box.size.back();
  at::parallel_for(0, tensor.numel(), 16384, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = is_matrix ? box.offset[0] + i / width : 0;
      const int64_t position = row * parameter.shape.back() + box.offset.back() + i % width;
      if (row != parameter.zero_row)
        values[i] += static_cast<float>(parameter.deviation * random_normal(stream, position));
    }
  });
  return tensor;
}

}  // namespace deepscale
