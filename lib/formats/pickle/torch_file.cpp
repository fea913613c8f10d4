#include "lib/formats/pickle/torch_file.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/pickle/zip_directory.h"

namespace deepscale {
namespace {

constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr size_t kMostDimensions = 64;

constexpr std::pair<std::string_view, std::string_view> kStorageTypes[] = {{"Float", "float32"},
                                                                           {"Half", "float16"},
                                                                           {"BFloat16", "bfloat16"},
                                                                           {"Double", "float64"},
                                                                           {"Long", "int64"},
                                                                           {"Int", "int32"},
                                                                           {"Short", "int16"},
                                                                           {"Char", "int8"},
                                                                           {"Bool", "bool"},
                                                                           {"ComplexFloat", "complex64"},
                                                                           {"ComplexDouble", "complex128"},
                                                                           {"QInt8", "qint8"},
                                                                           {"QUInt8", "quint8"},
                                                                           {"QInt32", "qint32"}};

/// From the first number in a name such as "bfloat16" or "float8_e4m3fn".
int64_t element_bytes(std::string_view dtype) {
  uint16_t bits = 8;
  std::from_chars(dtype.begin() + std::min(dtype.find_first_of("123456789"), dtype.size()), dtype.end(),
                  bits);
  return std::max(1, bits / 8);
}

PickledTensor sized(std::string dtype, const std::vector<const Pickled*>& extents, std::string place) {
  PickledTensor tensor{.dtype = std::move(dtype), .place = std::move(place)};
  tensor.bytes = element_bytes(tensor.dtype);
  for (const Pickled* extent : extents) {
    if (extent->kind != Pickled::Kind::kInteger || extent->integer < 0 || extents.size() > kMostDimensions ||
        __builtin_mul_overflow(tensor.bytes, extent->integer, &tensor.bytes)) {
      throw InputError("holds a tensor of an impossible shape. Copy or save it again");
    }
    tensor.shape.push_back(extent->integer);
  }
  return tensor;
}

/// Its identifier is ("storage", TYPE, KEY, DEVICE, ELEMENTS).
std::optional<PickledTensor> storage_in(const Pickled& value) {
  if (value.kind != Pickled::Kind::kPersistent || (*value.arguments)[0].text != "storage")
    return std::nullopt;
  const Pickled& identifier = *value.arguments;
  std::string_view dtype = "uint8";
  for (const auto& [storage, type] : kStorageTypes) {
    if (identifier[1][1].text == std::string(storage) + "Storage") dtype = type;
  }
  return sized(std::string(dtype), {&identifier[4]}, shorten(identifier[2].text, 100));
}

/// Their bytes, by key.
std::map<std::string, uint64_t> storages_in(const Pickle& pickle) {
  std::map<std::string, uint64_t> storages;
  for (const Pickled& value : pickle.values()) {
    if (const auto storage = storage_in(value)) storages[storage->place] = storage->bytes;
  }
  return storages;
}

TorchFile read_zip_format(std::string_view bytes) {
  const auto entries = read_zip_directory(bytes);
  const auto main = std::ranges::find_if(
      entries, [](const auto& entry) { return entry.first.substr(entry.first.find('/') + 1) == "data.pkl"; });
  if (main == entries.end())
    throw InputError("is a zip archive without a data.pkl, so torch.save did not write it");
  ByteReader reader(zip_contents(bytes, main->second));
  TorchFile file{"torch-zip", Pickle(reader)};
  const std::string folder = main->first.substr(0, main->first.find('/') + 1) + "data/";
  for (const auto& [key, size] : storages_in(file.pickle)) {
    const auto entry = entries.find(folder + key);
    if (entry == entries.end() || entry->second.size < size) {
      throw InputError("is damaged: the data of a tensor is missing or short. Copy or save it again");
    }
    file.storages[key] = entry->second.is_compressed ? "" : zip_contents(bytes, entry->second);
  }
  return file;
}

/// Five pickles (a magic number, a version, the platform, the object, the storages' keys), then each storage
/// after its length.
TorchFile read_legacy_format(ByteReader reader) {
  for (int header = 0; header < 3; ++header) const Pickle skipped(reader);
  TorchFile file{"torch-legacy", Pickle(reader)};
  const Pickle keys(reader);
  std::map<std::string, uint64_t> sizes = storages_in(file.pickle);
  for (const Pickled* key : keys.root().items) {
    const auto storage = sizes.extract(std::string(key->text));
    reader.take(sizeof(int64_t));
    if (storage) file.storages[storage.key()] = reader.take(storage.mapped());
  }
  if (!sizes.empty()) throw InputError("is damaged: the data of a tensor is missing. Copy or save it again");
  return file;
}

/// From numpy.dtype("f4").
std::string numpy_type(const Pickled& dtype) {
  const std::string code = dtype.arguments != nullptr ? shorten((*dtype.arguments)[0].text, 8) : "";
  if (code == "b1") return "bool";
  for (const std::string_view name : {"float", "int", "uint", "complex"}) {
    if (code.starts_with(name[0]))
      return formatted("{}{}", name, 8 * std::strtol(code.c_str() + 1, nullptr, 10));
  }
  return "";
}

bool is_numpy(const std::string& name, std::string_view function) {
  return name.starts_with("numpy.") && name.ends_with(function);
}

std::optional<PickledTensor> rebuilt_tensor(const std::string& function, const Pickled& arguments) {
  if (function == "torch._utils._rebuild_meta_tensor_no_storage") {
    return sized(shorten(arguments[0][1].text, 30), arguments[1].items, "");
  }
  if (!function.starts_with("torch._utils._rebuild_tensor") && function != "torch._utils._rebuild_qtensor") {
    return std::nullopt;
  }
  const auto storage = storage_in(arguments[0]);
  if (!storage) return std::nullopt;
  PickledTensor tensor = sized(function.ends_with("_v3") ? shorten(arguments[6][1].text, 30) : storage->dtype,
                               arguments[2].items, formatted("{} {}", storage->place, arguments[1].integer));
  tensor.storage = storage->place;
  tensor.offset = arguments[1].integer;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    tensor.strides.push_back(arguments[3][i].integer);
    tensor.place += formatted(" {}:{}", tensor.shape[i], arguments[3][i].integer);
  }
  return tensor;
}

}  // namespace

bool looks_like_torch_file(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") ||
         (bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5);
}

TorchFile read_torch_file(std::string_view bytes) {
  if (bytes.starts_with("PK")) return read_zip_format(bytes);
  ByteReader reader(bytes);
  if (bytes.substr(0, 32).find(kLegacyMagic) != std::string_view::npos) return read_legacy_format(reader);
  return {"pickle", Pickle(reader)};
}

std::optional<PickledTensor> tensor_in(const Pickled& value) {
  const bool is_parameter =
      value.kind == Pickled::Kind::kCall && value.name().starts_with("torch._utils._rebuild_parameter");
  const Pickled& data = is_parameter ? (*value.arguments)[0] : value;
  if (data.kind != Pickled::Kind::kCall) return storage_in(data);
  const std::string function = data.name();
  const Pickled& arguments = *data.arguments;
  if (function.starts_with("torch._tensor._rebuild_from_type"))
    return rebuilt_tensor(arguments[0].name(), arguments[2]);
  const bool is_array = is_numpy(function, "._reconstruct") && data.state != nullptr;
  if (!is_array && !is_numpy(function, "._frombuffer")) return rebuilt_tensor(function, arguments);
  const std::string dtype = numpy_type(is_array ? (*data.state)[2] : arguments[1]);
  if (dtype.empty()) return std::nullopt;
  return sized(dtype, (is_array ? (*data.state)[1] : arguments[2]).items,
               formatted("array {}", static_cast<const void*>(&data)));
}

std::optional<Pickled> numpy_scalar_in(const Pickled& value) {
  using Kind = Pickled::Kind;
  if (value.kind != Kind::kCall || !is_numpy(value.name(), ".scalar")) return std::nullopt;
  const std::string dtype = numpy_type((*value.arguments)[0]);
  const Pickled& data = (*value.arguments)[1];
  std::string bytes(data.text.substr(0, 16));
  if (data.kind == Kind::kCall) {  // protocol 2 has no bytes, and writes them as Latin-1 text in UTF-8
    const std::string_view text = (*data.arguments)[0].text.substr(0, 32);
    for (size_t i = 0; i < text.size(); ++i) {
      const bool is_pair = (text[i] & 0x80) != 0 && i + 1 < text.size();
      bytes += is_pair ? static_cast<char>(text[i] << 6 | (text[i + 1] & 0x3F)) : text[i];
      if (is_pair) ++i;
    }
  }
  if (bytes.empty() || bytes.size() > 8) return std::nullopt;
  const uint64_t bits = ByteReader(bytes).number(bytes.size());
  if (dtype == "float64") return Pickled{.kind = Kind::kFloat, .number = std::bit_cast<double>(bits)};
  if (dtype == "float32")
    return Pickled{.kind = Kind::kFloat, .number = std::bit_cast<float>(static_cast<uint32_t>(bits))};
  if (dtype == "int64") return Pickled{.kind = Kind::kInteger, .integer = static_cast<int64_t>(bits)};
  if (dtype == "int32") return Pickled{.kind = Kind::kInteger, .integer = static_cast<int32_t>(bits)};
  if (dtype == "bool") return Pickled{.kind = Kind::kFlag, .integer = bits != 0 ? 1 : 0};
  return std::nullopt;
}

}  // namespace deepscale
