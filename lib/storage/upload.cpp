#include "lib/storage/upload.h"

#include <algorithm>

namespace deepscale {

size_t part_size(uint64_t object_size) {
  constexpr uint64_t kUsual = 16 << 20;
  constexpr uint64_t kMostParts = 10'000;
  return std::max(kUsual, (object_size + kMostParts - 1) / kMostParts);
}

Upload::Upload(const fs::path& url, const std::string& note) : note_(note) {
  with_retries([&](ObjectStore& store) { upload_ = store.begin_upload(url, note); });
}

Upload::Upload(const Json& handed_over)
    : upload_{text_at(handed_over, "url"), text_at(handed_over, "id")},
      note_(text_at(handed_over, "note")),
      tags_(handed_over.at("tags").get<std::vector<std::string>>()),
      size_(handed_over.at("size")) {}

Json Upload::hand_over() {
  has_ended_ = true;
  return {
      {"url", upload_.url.string()}, {"id", upload_.id}, {"note", note_}, {"tags", tags_}, {"size", size_}};
}

// One try, since a store that is away may be why it ends. What that leaves, the next sweep aborts.
Upload::~Upload() {
  try {
    if (has_ended_) return;
    with_retries([&](ObjectStore& store) {
      try {
        store.abort(upload_);
      } catch (const StoreError&) {
        return;
      }
    });
  } catch (const std::exception&) {
    return;
  }
}

void Upload::send(Bytes bytes, const OnBytes& on_bytes, size_t part) {
  constexpr size_t kPartsAtOnce = 8;
  if (part == 0) part = part_size(bytes.size());
  const size_t first = tags_.size();
  tags_.resize(std::max<size_t>(1, first + (bytes.size() + part - 1) / part));
  const auto send_part = [&](size_t index) {
    const Bytes own = bytes.subspan(index * part, std::min(part, bytes.size() - index * part));
    with_retries([&](ObjectStore& store) {
      tags_[first + index] = store.put_part(upload_, static_cast<int>(first + index + 1), own);
    });
    if (on_bytes) on_bytes(own.size());
  };
  for_each_at_once(tags_.size() - first, send_part, kPartsAtOnce);
  size_ += bytes.size();
}

void Upload::complete() {
  int tries = 0;
  try {
    with_retries([&](ObjectStore& store) {
      ++tries;
      store.complete(upload_, tags_);
    });
  } catch (const StoreError& error) {
    // A try whose answer was lost may have ended the upload.
    if (error.kind() != StoreError::Kind::kAbsent || tries == 1) throw;
    const std::optional<ObjectInfo> found = find_object(upload_.url);
    if (!found || found->size != size_ || found->note != note_) throw;
  }
  has_ended_ = true;
}

}  // namespace deepscale
