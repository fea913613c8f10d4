#include "lib/formats/tensors/converted_text.h"

#include <algorithm>
#include <cstring>

#include "lib/base/encoding.h"
#include "lib/storage/checksum.h"
#include "lib/storage/resident.h"

namespace deepscale {

ConvertedText::ConvertedText(Bytes file, const fs::path& index, const OnProgress& on_progress)
    : saved_(text_of(file)) {
  if (load(index)) return;
  scan(on_progress);
  const Bytes cuts = std::as_bytes(std::span(cuts_));
  std::error_code unreachable;
  if (fs::is_directory(index.parent_path(), unreachable))
    replace_file(index, checksum(cuts).append(text_of(cuts)));
}

void ConvertedText::scan(const OnProgress& on_progress) {
  constexpr size_t kBlockBytes = 65536;
  constexpr size_t kBlocksResident = 1024;
  cuts_ = {{byte_order_mark(saved_).size(), 0}};
  while (cuts_.back().saved < saved_.size()) {
    const auto [begin, converted] = cuts_.back();
    on_progress("reading the text for its line ends", std::ssize(cuts_) - 1,
                std::ssize(saved_) / kBlockBytes + 1);
    size_t end = begin + kBlockBytes;
    end = end + 2 > saved_.size() ? saved_.size() : end + half_after_cut(saved_, end);
    cuts_.push_back({end, converted + convert(begin, end).size()});
    if (cuts_.size() % kBlocksResident == 0) release_mapped(bytes_of(saved_).first(end));
  }
}

// A checksum comes first, since a power loss may leave any part of the file.
bool ConvertedText::load(const fs::path& index) {
  if (std::error_code unreachable; !fs::exists(index, unreachable)) return false;
  const std::string stored = read_file(index);
  const std::string_view cuts = std::string_view(stored).substr(std::min(checksum({}).size(), stored.size()));
  if (cuts.size() < sizeof(Cut) || !stored.starts_with(checksum(bytes_of(cuts)))) return false;
  cuts_.resize(cuts.size() / sizeof(Cut));
  std::memcpy(cuts_.data(), cuts.data(), cuts_.size() * sizeof(Cut));
  return cuts_.back().saved == saved_.size();
}

// Each block gets a mark, so that a U+FEFF at its start is not taken for one.
std::string ConvertedText::convert(size_t begin, size_t end) const {
  std::string block(is_utf16(saved_) ? byte_order_mark(saved_) : kUtf8Mark);
  return decode_text(std::move(block.append(saved_.substr(begin, end - begin))));
}

std::string ConvertedText::read(size_t offset, size_t count) const {
  const auto first = std::prev(std::ranges::upper_bound(cuts_, offset, {}, &Cut::converted));
  const auto last = std::ranges::lower_bound(cuts_, offset + count, {}, &Cut::converted);
  return convert(first->saved, last->saved).substr(offset - first->converted, count);
}

}  // namespace deepscale
