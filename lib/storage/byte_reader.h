#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "lib/base/error.h"

namespace deepscale {

/// Reads little-endian fields one after another. Throws InputError rather than read past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw InputError("is cut short or damaged. Copy or save it again");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// An unsigned number of at most 8 bytes.
  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace deepscale
