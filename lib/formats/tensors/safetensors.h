#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/model/box.h"
#include "lib/storage/file_range.h"

namespace deepscale {

struct TensorInfo {
  std::string name;
  std::string dtype;  ///< As safetensors spells it: "F32", "BF16", ...
  Shape shape;
};

struct TensorView {
  TensorInfo info;
  FileRange data;  ///< Row-major, and not necessarily aligned.
};

/// Bytes in one element, or 0 for an unknown type.
size_t dtype_size(std::string_view dtype);

/// The tensors of a safetensors file or object. Throws InputError if the header is malformed or a tensor lies
/// outside the file.
std::map<std::string, TensorView> read_safetensors(const fs::path& path);

/// All that comes before the tensors' bytes, which follow in the order given. Its size is a multiple of 8.
std::string safetensors_header(const std::vector<TensorInfo>& tensors,
                               std::map<std::string, std::string> metadata = {});

/// Creates a safetensors file and writes its header. The caller then writes each tensor's bytes in the
/// order given, so that only one need be in memory.
OutputFile start_safetensors(const fs::path& path, const std::vector<TensorInfo>& tensors);

}  // namespace deepscale
