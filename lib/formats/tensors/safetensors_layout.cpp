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

std::optional<TensorView> parse_entry(const std::string& name, const Json& entry, Bytes data) {
  TensorView view{{name, text_at(entry, "dtype")}};
  const Json& shape = at_path(entry, "shape");
  const Json& offsets = at_path(entry, "data_offsets");
  uint64_t bits = dtype_bits(view.info.dtype);
  if (bits == 0 || !shape.is_array() || !offsets.is_array() || offsets.size() != 2) return std::nullopt;
  for (const Json& extent : shape) {
    const int64_t value = integer_at(extent, "", -1);
    if (value < 0 || __builtin_mul_overflow(bits, value, &bits)) return std::nullopt;
    view.info.shape.push_back(value);
  }
  const int64_t begin = integer_at(offsets[0], "", -1);
  const int64_t end = integer_at(offsets[1], "", -1);
  if (begin < 0 || end < begin || std::cmp_greater(end, data.size()) || bits % 8 != 0 ||
      std::cmp_not_equal(end - begin, bits / 8)) {
    return std::nullopt;
  }
  view.data = data.subspan(begin, bits / 8);
  return view;
}

bool fill_end_to_end(const std::map<std::string, TensorView>& tensors, Bytes data) {
  std::vector<std::pair<const std::byte*, size_t>> spans;
  spans.reserve(tensors.size());
  for (const auto& [name, view] : tensors) spans.emplace_back(view.data.data(), view.data.size());
  std::ranges::sort(spans);
  const std::byte* next = data.data();
  for (const auto& [start, size] : spans) {
    if (start != next) return false;
    next += size;
  }
  return next == data.data() + data.size();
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

std::map<std::string, TensorView> parse_safetensors(Bytes bytes, const std::string& source) {
  const auto fail = [&](std::string_view problem) { throw InputError(formatted("{}: {}", source, problem)); };
  if (text_of(bytes).starts_with("version https://git-lfs"))
    fail("is a Git LFS pointer, not the weights. Run git lfs pull");
  uint64_t header_size = UINT64_MAX;
  if (bytes.size() >= sizeof header_size) std::memcpy(&header_size, bytes.data(), sizeof header_size);
  if (header_size > bytes.size() || sizeof header_size + header_size > bytes.size())
    fail("is cut short, or is no safetensors file");
  if (header_size > kLargestHeader) fail("has a header of more than 100 MB, which the format does not allow");
  const Json header = parse_json(text_of(bytes.subspan(sizeof header_size, header_size)),
                                 "the header of " + source, kHeaderLimits);
  if (!header.is_object() || !is_metadata(at_path(header, "__metadata__")))
    fail("has a damaged header, or metadata that is not text. Save it with the safetensors library");

  const Bytes data = bytes.subspan(sizeof header_size + header_size);
  std::map<std::string, TensorView> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    if (const std::string dtype = text_at(entry, "dtype"); !dtype.empty() && dtype_bits(dtype) == 0)
      fail(formatted("the tensor {} has the unknown type {}", shorten(name, 200), shorten(dtype, 20)));
    const auto view = parse_entry(name, entry, data);
    if (!view) fail("is cut short or damaged at the tensor " + shorten(name, 200));
    tensors.emplace(name, *view);
  }
  if (!fill_end_to_end(tensors, data))
    fail("is damaged: its tensors overlap, or leave bytes unused. Copy or save it again");
  return tensors;
}

}  // namespace deepscale
