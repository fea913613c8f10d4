#pragma once

#include <functional>

#include "lib/base/json.h"
#include "lib/formats/tensors/safetensors.h"

namespace deepscale {

/// The tensors in the bytes of a safetensors file, by the rules of the reference implementation: they lie end
/// to end and fill the file, and the metadata is text. Throws InputError, which starts with `source`.
std::map<std::string, TensorView> parse_safetensors(const FileRange& file, const std::string& source);

/// Where a tensor is in its file.
struct TensorPlace {
  TensorInfo info;
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct SafetensorsHeader {
  std::map<std::string, TensorPlace> tensors;
  Json metadata;
};

/// The same for a file that is read by ranges. What `read` returns must stay valid until its next call.
SafetensorsHeader read_safetensors_header(uint64_t file_size,
                                          const std::function<Bytes(uint64_t offset, uint64_t size)>& read,
                                          const std::string& source);

/// Bits in one element, or 0 for an unknown type. Those of fewer than 8 are packed.
size_t dtype_bits(std::string_view dtype);

}  // namespace deepscale
