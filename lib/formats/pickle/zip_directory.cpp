#include "lib/formats/pickle/zip_directory.h"

#include <algorithm>

namespace deepscale {
namespace {

constexpr uint64_t kMostZipEntries = 2'000'000;
constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;

ByteReader reader_at(std::string_view archive, uint64_t offset) {
  ByteReader reader(archive);
  reader.take(offset);
  return reader;
}

void expect_signature(ByteReader& reader, std::string_view signature) {
  if (reader.take(4) != signature) throw InputError("is a damaged zip archive. Copy or save it again");
}

struct ZipExtent {
  uint64_t entries;
  uint64_t offset;
};

ZipExtent find_zip_directory(std::string_view archive) {
  constexpr size_t kEndSize = 22;
  constexpr size_t kLocatorSize = 20;
  const size_t tail = archive.size() - std::min(archive.size(), kEndSize + 0xFFFF);  // a comment may follow
  const size_t found = archive.substr(tail).rfind("PK\5\6");
  if (found == std::string_view::npos) {
    throw InputError("is cut short: the zip directory at its end is missing. Copy or save it again");
  }
  const size_t end = tail + found;
  reader_at(archive, end + kEndSize);
  if (end < kLocatorSize || archive.substr(end - kLocatorSize, 4) != "PK\6\7") {
    return {reader_at(archive, end + 10).number(2), reader_at(archive, end + 16).number(4)};
  }
  ByteReader wide = reader_at(archive, reader_at(archive, end - kLocatorSize + 8).number(8));
  expect_signature(wide, "PK\6\6");
  wide.take(28);
  const uint64_t entries = wide.number(8);
  wide.take(8);
  return {entries, wide.number(8)};
}

/// The zip64 field holds, in this order, each of the numbers that did not fit its own place.
void widen(ByteReader extras, std::initializer_list<uint64_t*> numbers) {
  while (extras.rest().size() >= 4) {
    const uint64_t kind = extras.number(2);
    ByteReader field(extras.take(extras.number(2)));
    for (uint64_t* number : numbers) {
      if (kind == 1 && *number == kSeeZip64) *number = field.number(8);
    }
  }
}

}  // namespace

std::map<std::string_view, ZipEntry> read_zip_directory(std::string_view archive) {
  const ZipExtent extent = find_zip_directory(archive);
  if (extent.entries > kMostZipEntries) throw InputError("is damaged, or has over 2 million zip entries");
  std::map<std::string_view, ZipEntry> entries;
  ByteReader reader = reader_at(archive, extent.offset);
  for (uint64_t i = 0; i < extent.entries; ++i) {
    expect_signature(reader, "PK\1\2");
    ZipEntry entry;
    reader.take(6);
    entry.is_compressed = reader.number(2) != 0;
    reader.take(8);
    uint64_t packed_size = reader.number(4);
    entry.size = reader.number(4);
    const uint64_t name_size = reader.number(2);
    const uint64_t extras_size = reader.number(2);
    const uint64_t comment_size = reader.number(2);
    reader.take(8);
    entry.header_offset = reader.number(4);
    const std::string_view name = reader.take(name_size);
    widen(ByteReader(reader.take(extras_size)), {&entry.size, &packed_size, &entry.header_offset});
    reader.take(comment_size);
    reader_at(archive, entry.header_offset).take(packed_size);
    entries[name] = entry;
  }
  return entries;
}

std::string_view zip_contents(std::string_view archive, const ZipEntry& entry) {
  if (entry.is_compressed) {
    throw InputError("was compressed after it was saved. Unzip it, and pack it again with zip -0");
  }
  ByteReader reader = reader_at(archive, entry.header_offset);
  expect_signature(reader, "PK\3\4");
  reader.take(22);
  const uint64_t name_size = reader.number(2);
  reader.take(name_size + reader.number(2));
  return reader.take(entry.size);
}

}  // namespace deepscale
