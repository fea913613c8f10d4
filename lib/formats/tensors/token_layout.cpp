#include "lib/formats/tensors/token_layout.h"

#include <charconv>
#include <cstdint>
#include <cstring>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {
namespace {

constexpr size_t kLargestNpyHeader = 65536;

/// What stands between `open` and `close` after a key in the Python dictionary of a .npy header.
std::string_view header_value(std::string_view header, std::string_view key, char open, char close) {
  const size_t colon = header.find(':', header.find(key));
  const size_t begin = header.find(open, colon);
  if (begin == std::string_view::npos) return "?";
  return header.substr(begin + 1, header.find(close, begin + 1) - begin - 1);
}

}  // namespace

TokenLayout npy_layout(std::string_view file) {
  if (file.size() < 12) throw InputError("is cut short inside its header. Copy it again");
  const size_t length_bytes = file[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, length_bytes);
  if (length > kLargestNpyHeader)
    throw InputError("has a header of more than 64 KiB. Write it with numpy.save");
  const size_t data_start = 8 + length_bytes + length;
  if (data_start > file.size()) throw InputError("is cut short inside its header. Copy it again");
  const std::string_view header = file.substr(8 + length_bytes, length);

  const std::string_view type = header_value(header, "'descr'", '\'', '\'');
  if (type.size() != 3 || (type[1] != 'i' && type[1] != 'u' && type[1] != 'b') ||
      std::string_view("1248").find(type[2]) == std::string_view::npos) {
    throw InputError(formatted("holds {}, not integers. Save token ids, such as with astype(numpy.uint32)",
                               shorten(type, 20)));
  }
  TokenLayout layout{.offset = data_start};
  layout.is_big_endian = type[0] == '>';
  layout.is_signed = type[1] == 'i';
  layout.width = type[2] - '0';

  const std::string_view shape = header_value(header, "'shape'", '(', ')');
  uint64_t count = 0;
  const auto [rest, error] = std::from_chars(shape.begin(), shape.end(), count);
  if (error != std::errc() || std::string_view(rest, shape.end()) != ",") {
    throw InputError(
        formatted("has the shape ({}), not one dimension. Save it with reshape(-1)", shorten(shape, 40)));
  }
  if (const size_t present = (file.size() - data_start) / layout.width; count > present) {
    throw InputError(formatted("is cut short: it has {} of {} tokens. Copy it again", present, count));
  }
  layout.bytes = count * layout.width;
  return layout;
}

// The index is: magic, version (8 bytes), type (1), sequences (8), documents (8), each sequence's length (4
// bytes), and each one's offset in the .bin (8). Sequences lie end to end, so the last tells the whole size.
TokenLayout megatron_layout(std::string_view index, size_t data_size) {
  constexpr size_t kHeaderSize = 34;
  const auto number_at = [&](size_t offset, size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, index.data() + offset, size);
    return value;
  };
  if (index.size() < kHeaderSize || !index.starts_with("MMIDIDX") || number_at(9, 8) != 1) {
    throw InputError(
        "its .idx is not in Megatron's mmap format, version 1. Preprocess the data with --dataset-impl mmap");
  }
  const uint64_t type = number_at(17, 1);
  TokenLayout layout{.bytes = data_size};
  layout.width = type == 1 || type == 2 ? 1 : type == 3 || type == 8 ? 2 : type == 4 ? 4 : type == 5 ? 8 : 0;
  layout.is_signed = type != 1 && type != 8;
  if (layout.width == 0) throw InputError(formatted("its .idx gives the type {}, which is no integer", type));
  const uint64_t sequences = number_at(18, 8);
  if (sequences > (index.size() - kHeaderSize) / 12) throw InputError("its .idx is cut short. Copy it again");
  const uint64_t size = sequences == 0 ? 0
                                       : number_at(kHeaderSize + 12 * sequences - 8, 8) +
                                             number_at(kHeaderSize + 4 * sequences - 4, 4) * layout.width;
  if (size != data_size)
    throw InputError(formatted("has {} bytes, and its .idx describes {}. Copy both again", data_size, size));
  return layout;
}

}  // namespace deepscale
