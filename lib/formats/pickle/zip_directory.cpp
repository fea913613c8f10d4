#include "lib/formats/pickle/zip_directory.h"

#include <miniz.h>

#include <memory>

#include "lib/storage/byte_reader.h"

namespace deepscale {
namespace {

constexpr uint64_t kMostZipEntries = 2'000'000;
constexpr size_t kEmptyZipBytes = 22;
constexpr const char* kDamagedZip = "is a damaged zip archive. Copy or save it again";

ByteReader reader_at(std::string_view archive, uint64_t offset) {
  ByteReader reader(archive);
  reader.take(offset);
  return reader;
}

}  // namespace

std::map<std::string, ZipEntry> read_zip_directory(std::string_view archive) {
  mz_zip_archive zip{};
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&zip, mz_zip_reader_end);
  const bool is_open = mz_zip_reader_init_mem(&zip, archive.data(), archive.size(),
                                              MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY) != 0;
  if (archive.size() < kEmptyZipBytes || mz_zip_get_last_error(&zip) == MZ_ZIP_FAILED_FINDING_CENTRAL_DIR)
    throw InputError("is cut short: the zip directory at its end is missing. Copy or save it again");
  const mz_uint count = mz_zip_reader_get_num_files(&zip);  // known even if the entries could not be read
  if (count > kMostZipEntries) throw InputError("is damaged, or has over 2 million zip entries");
  if (!is_open) throw InputError(kDamagedZip);
  std::map<std::string, ZipEntry> entries;
  for (mz_uint i = 0; i < count; ++i) {
    mz_zip_archive_file_stat entry{};
    if (mz_zip_reader_file_stat(&zip, i, &entry) == 0) throw InputError(kDamagedZip);
    reader_at(archive, entry.m_local_header_ofs).take(entry.m_comp_size);  // miniz checks no 64-bit sizes
    entries[entry.m_filename] = {entry.m_local_header_ofs, entry.m_uncomp_size, entry.m_method != 0};
  }
  return entries;
}

// miniz would copy the entry, and does not tell where its bytes begin.
std::string_view zip_contents(std::string_view archive, const ZipEntry& entry) {
  if (entry.is_compressed) {
    throw InputError("was compressed after it was saved. Unzip it, and pack it again with zip -0");
  }
  ByteReader reader = reader_at(archive, entry.header_offset);
  if (reader.take(4) != "PK\3\4") throw InputError(kDamagedZip);
  reader.take(22);
  const uint64_t name_size = reader.number(2);
  reader.take(name_size + reader.number(2));
  return reader.take(entry.size);
}

}  // namespace deepscale
