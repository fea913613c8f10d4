#include "lib/formats/tensors/converted_text.h"

#include <algorithm>

#include "lib/base/encoding.h"
#include "lib/storage/resident.h"

namespace deepscale {

ConvertedText::ConvertedText(Bytes file)
    : saved_(text_of(file)), mark_(is_utf16(saved_) ? saved_.substr(0, 2) : "\xEF\xBB\xBF") {
  constexpr size_t kBlocksResident = 1024;
  cuts_.push_back({saved_.starts_with(mark_) ? mark_.size() : 0, 0});
  while (cuts_.back().saved < saved_.size()) {
    const auto [begin, converted] = cuts_.back();
    const size_t end = block_end(begin);
    cuts_.push_back({end, converted + convert(begin, end).size()});
    if (cuts_.size() % kBlocksResident == 0) release_mapped(file.first(end));
  }
}

// No block begins with the second half of a line end or of a surrogate pair.
size_t ConvertedText::block_end(size_t begin) const {
  const size_t end = begin + 65536;
  if (end + 2 > saved_.size()) return saved_.size();
  if (!is_utf16(mark_)) return saved_[end] == '\n' ? end + 1 : end;
  const size_t high = mark_[0] == '\xFE' ? 0 : 1;
  const unsigned unit = static_cast<unsigned char>(saved_[end + high]) << 8U |
                        static_cast<unsigned char>(saved_[end + 1 - high]);
  return unit == '\n' || (unit & 0xFC00U) == 0xDC00U ? end + 2 : end;
}

std::string ConvertedText::convert(size_t begin, size_t end) const {
  return decode_text(std::string(mark_).append(saved_.substr(begin, end - begin)));
}

std::string ConvertedText::read(size_t offset, size_t count) const {
  const auto first = std::prev(std::ranges::upper_bound(cuts_, offset, {}, &Cut::converted));
  const auto last = std::ranges::lower_bound(cuts_, offset + count, {}, &Cut::converted);
  return convert(first->saved, last->saved).substr(offset - first->converted, count);
}

}  // namespace deepscale
