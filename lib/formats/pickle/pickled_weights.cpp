#include "lib/formats/pickle/pickled_weights.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/model/model_source.h"
#include "lib/formats/pickle/torch_file.h"
#include "lib/storage/resident.h"

namespace deepscale {
namespace {

struct StridedTensor {
  TensorInfo info;
  std::string_view data;  // from its first element to its last
  Shape strides;
};

StridedTensor strided_tensor(const std::string& name, const Pickled& value, const TorchFile& file) {
  // The integers are for the causal masks that some files hold.
  constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {"float32", "F32"}, {"float16", "F16"}, {"bfloat16", "BF16"},
      {"bool", "BOOL"},   {"uint8", "U8"},    {"int64", "I64"}};
  const std::optional<PickledTensor> tensor = tensor_in(value);
  if (!tensor || !file.storages.contains(tensor->storage))
    throw InputError(formatted("{} is no tensor. Save only the model's state_dict", shorten(name, 200)));
  const auto* type = std::ranges::find(kTypes, tensor->dtype, [](const auto& each) { return each.first; });
  if (type == std::end(kTypes))
    throw InputError(formatted("{} is stored as {}. Use weights in F32, F16 or BF16", name, tensor->dtype));
  StridedTensor strided{{name, std::string(type->second), tensor->shape}, {}, tensor->strides};
  if (tensor->bytes == 0) return strided;
  const std::string_view storage = file.storages.at(tensor->storage);
  const size_t size = dtype_size(type->second);
  double elements = 1;
  for (size_t d = 0; d < tensor->shape.size(); ++d)
    elements += static_cast<double>(tensor->shape[d] - 1) * static_cast<double>(tensor->strides[d]);
  // Nor may it repeat elements, or a small file could fill the disk.
  if (tensor->offset < 0 ||
      std::ranges::any_of(
          tensor->strides, [](int64_t stride) { return stride < 0; }) ||
      (tensor->offset + elements) * size > storage.size() || tensor->bytes > elements * size)
    throw InputError(
        formatted("the data of {} is compressed or damaged. Save it again with save_pretrained", name));
  strided.data = storage.substr(tensor->offset * size, static_cast<size_t>(elements) * size);
  return strided;
}

void write_row_major(OutputFile& output, const StridedTensor& tensor) {
  const Shape& shape = tensor.info.shape;
  const size_t size = dtype_size(tensor.info.dtype);
  bool is_row_major = true;
  for (int64_t d = std::ssize(shape) - 1, stride = 1; d >= 0; stride *= shape[d--])
    is_row_major = is_row_major && (shape[d] == 1 || tensor.strides[d] == stride);
  if (is_row_major) return output.write(bytes_of(tensor.data));
  std::vector<std::byte> ordered(element_count(shape) * size);
  for (int64_t i = 0; i < element_count(shape); ++i) {
    int64_t from = 0;
    for (int64_t d = std::ssize(shape) - 1, rest = i; d >= 0; rest /= shape[d--])
      from += rest % shape[d] * tensor.strides[d];
    std::memcpy(ordered.data() + i * size, tensor.data.data() + from * size, size);
  }
  output.write(ordered);
}

}  // namespace

std::vector<fs::path> pickled_weight_files(const fs::path& folder) {
  if (!weight_files(folder, "model.safetensors").empty()) return {};
  return weight_files(folder, "pytorch_model.bin");
}

void convert_pickled_weights(const std::vector<fs::path>& files, const fs::path& target,
                             const OnProgress& on_progress) {
  std::deque<MappedFile> mapped;
  std::map<std::string, StridedTensor> tensors;
  for (const fs::path& path : files) {
    const std::string_view bytes = text_of(mapped.emplace_back(path).bytes());
    try {
      if (!looks_like_torch_file(bytes)) throw InputError("is not what torch.save writes. Download it again");
      const TorchFile file = read_torch_file(bytes);
      const Pickled& root = file.pickle.root();
      if (!root.has_keys || root.items.empty())
        throw InputError("holds no state_dict. Write the model with save_pretrained");
      for (size_t i = 0; i < root.items.size(); i += 2) {
        const std::string name(root[i].text);
        if (!tensors.emplace(name, strided_tensor(name, root[i + 1], file)).second)
          throw InputError(
              formatted("holds {} a second time. Write the model again with save_pretrained", name));
      }
    } catch (const InputError& error) {
      throw InputError(formatted("{}: {}", path.string(), error.what()));
    }
  }
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) infos.push_back(tensor.info);
  OutputFile output = start_safetensors(target, infos);
  for (int64_t done = 0; const auto& [name, tensor] : tensors) {
    on_progress("converting the model", done++, std::ssize(tensors));
    write_row_major(output, tensor);
    release_mapped(bytes_of(tensor.data));
  }
  output.sync();
}

}  // namespace deepscale
