#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace deepscale {

struct ZipEntry {
  uint64_t header_offset = 0;
  uint64_t size = 0;  ///< Unpacked.
  bool is_compressed = false;
};

/// The entries of a zip or zip64 archive by name, from its directory alone. Throws InputError, without the
/// file's name.
std::map<std::string, ZipEntry> read_zip_directory(std::string_view archive);

/// The bytes of an entry, in place. Throws InputError if it is compressed.
std::string_view zip_contents(std::string_view archive, const ZipEntry& entry);

}  // namespace deepscale
