#include "lib/formats/tensors/safetensors_layout.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/storage/json_file.h"

namespace deepscale {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kLargestHeader = 100'000'000;          // as in the reference implementation
constexpr JsonLimits kHeaderLimits{.values = 4'000'000};  // 500,000 matrices

constexpr std::pair<std::string_view, size_t> kDtypeBits[] = {
    {"F32", 32}, {"BF16", 16}, {"F16", 16},    {"F64", 64},    {"C64", 64}, {"I64", 64},
    {"U64", 64}, {"I32", 32},  {"U32", 32},    {"I16", 16},    {"U16", 16}, {"I8", 8},
    {"U8", 8},   {"BOOL", 8},  {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F4", 4}};

std::optional<TensorPlace> parse_entry(const std::string& name, const Json& entry, uint64_t data_start,
                                       uint64_t file_size) {
  TensorPlace place{{name, text_at(entry, "dtype")}};
  const Json& shape = at_path(entry, "shape");
  const Json& offsets = at_path(entry, "data_offsets");
  uint64_t bits = dtype_bits(place.info.dtype);
  if (bits == 0 || !shape.is_array() || !offsets.is_array() || offsets.size() != 2) return std::nullopt;
  for (const Json& extent : shape) {
    const int64_t value = integer_at(extent, "", -1);
    if (value < 0 || __builtin_mul_overflow(bits, value, &bits)) return std::nullopt;
    place.info.shape.push_back(value);
  }
  const int64_t begin = integer_at(offsets[0], "", -1);
  const int64_t end = integer_at(offsets[1], "", -1);
  if (begin < 0 || end < begin || std::cmp_greater(end, file_size - data_start) || bits % 8 != 0 ||
      std::cmp_not_equal(end - begin, bits / 8)) {
    return std::nullopt;
  }
  place.offset = data_start + begin;
  place.size = bits / 8;
  return place;
}

bool fill_end_to_end(const std::map<std::string, TensorPlace>& tensors, uint64_t next, uint64_t file_size) {
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  spans.reserve(tensors.size());
  for (const auto& [name, place] : tensors) spans.emplace_back(place.offset, place.size);
  std::ranges::sort(spans);
  for (const auto& [start, size] : spans) {
    if (start != next) return false;
    next += size;
  }
  return next == file_size;
}

bool is_metadata(const Json& value) {
  return value.is_null() ||
         (value.is_object() && std::ranges::all_of(value, [](const Json& item) { return item.is_string(); }));
}

}  // namespace

size_t dtype_bits(std::string_view dtype) {
  for (const auto& [name, bits] : kDtypeBits) {
    if (name == dtype) return bits;
  }
  return dtype.starts_with("F8_") ? 8 : 0;  // the format keeps adding these
}

std::map<std::string, TensorView> parse_safetensors(const FileRange& file, const std::string& source) {
  Loaded last = file.read(0, 64);
  if (last.text().starts_with("version https://git-lfs"))
    throw InputError(source + ": is a Git LFS pointer, not the weights. Run git lfs pull");
  const auto read = [&](uint64_t offset, uint64_t size) { return (last = file.read(offset, size)).bytes; };
  std::map<std::string, TensorView> tensors;
  for (auto& [name, place] : read_safetensors_header(file.size(), read, source).tensors)
    tensors.emplace(name, TensorView{std::move(place.info), file.part(place.offset, place.size)});
  return tensors;
}

SafetensorsHeader read_safetensors_header(uint64_t file_size,
                                          const std::function<Bytes(uint64_t, uint64_t)>& read,
                                          const std::string& source) {
  const auto fail = [&](std::string_view problem) { throw InputError(formatted("{}: {}", source, problem)); };
  uint64_t header_size = UINT64_MAX;
  if (file_size >= sizeof header_size)
    std::memcpy(&header_size, read(0, sizeof header_size).data(), sizeof header_size);
  if (header_size > file_size || sizeof header_size + header_size > file_size)
    fail("is cut short, or is no safetensors file");
  if (header_size > kLargestHeader) fail("has a header of more than 100 MB, which the format does not allow");
  const Json header =
      parse_json(text_of(read(sizeof header_size, header_size)), "the header of " + source, kHeaderLimits);
  if (!header.is_object() || !is_metadata(at_path(header, "__metadata__")))
    fail("has a damaged header, or metadata that is not text. Save it with the safetensors library");

  const uint64_t data_start = sizeof header_size + header_size;
  std::map<std::string, TensorPlace> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    if (const std::string dtype = text_at(entry, "dtype"); !dtype.empty() && dtype_bits(dtype) == 0)
      fail(formatted("the tensor {} has the unknown type {}", shorten(name, 200), shorten(dtype, 20)));
    const auto place = parse_entry(name, entry, data_start, file_size);
    if (!place) fail("is cut short or damaged at the tensor " + shorten(name, 200));
    tensors.emplace(name, *place);
  }
  if (!fill_end_to_end(tensors, data_start, file_size))
    fail("is damaged: its tensors overlap, or leave bytes unused. Copy or save it again");
  return {std::move(tensors), at_path(header, "__metadata__")};
}

}  // namespace deepscale
