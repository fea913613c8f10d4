#include "lib/formats/tensors/safetensors.h"

#include "lib/base/json.h"
#include "lib/formats/tensors/safetensors_layout.h"

namespace deepscale {

size_t dtype_size(std::string_view dtype) { return dtype_bits(dtype) / 8; }

std::map<std::string, TensorView> read_safetensors(const fs::path& path) {
  return parse_safetensors(FileRange::open(path), path.string());
}

std::string safetensors_header(const std::vector<TensorInfo>& tensors,
                               std::map<std::string, std::string> metadata) {
  metadata["format"] = "pt";
  Json header = {{"__metadata__", metadata}};
  uint64_t offset = 0;
  for (const TensorInfo& tensor : tensors) {
    const uint64_t end = offset + element_count(tensor.shape) * dtype_size(tensor.dtype);
    header[tensor.name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = to_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');  // aligns the data
  const uint64_t size = text.size();
  return std::string(text_of(std::as_bytes(std::span(&size, 1)))) + text;
}

OutputFile start_safetensors(const fs::path& path, const std::vector<TensorInfo>& tensors) {
  OutputFile file(path);
  file.write(bytes_of(safetensors_header(tensors)));
  return file;
}

}  // namespace deepscale
