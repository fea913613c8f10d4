#pragma once

// What torch.save writes, read without PyTorch.

#include <map>
#include <optional>

#include "lib/formats/pickle/pickle.h"
#include "lib/model/box.h"

namespace deepscale {

struct TorchFile {
  std::string_view format;  ///< "torch-zip", "torch-legacy", or "pickle" for a bare one.
  Pickle pickle;
  std::map<std::string, std::string_view> storages;  ///< By key. A compressed one is empty.
};

/// Whether the bytes start as one of those formats does.
bool looks_like_torch_file(std::string_view bytes);

/// The bytes must outlive the result. Throws InputError, without the file's name, also if a tensor's data is
/// not all there.
TorchFile read_torch_file(std::string_view bytes);

struct PickledTensor {
  std::string dtype;  ///< As PyTorch spells it: "float32".
  Shape shape;
  int64_t bytes = 0;
  std::string place;  ///< Equal for tensors that are the same elements of one storage. Empty without data.
  // Where those are, for a tensor of PyTorch. The last two count elements.
  std::string storage;
  int64_t offset = 0;
  Shape strides;
};

/// The tensor, parameter, storage or NumPy array that the value stands for, if any. Throws InputError for an
/// impossible shape.
std::optional<PickledTensor> tensor_in(const Pickled& value);

/// The flag, integer or float that a NumPy scalar holds.
std::optional<Pickled> numpy_scalar_in(const Pickled& value);

}  // namespace deepscale
