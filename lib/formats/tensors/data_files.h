#pragma once

// Which files a path of `train.data` stands for, and what they hold.

#include <string_view>
#include <vector>

#include "lib/storage/file.h"

namespace deepscale {

/// So much of a file's start tells its kind.
inline constexpr size_t kSniffedBytes = 65536;

/// The file that holds the tokens: Megatron's data may also be named by its .idx, or without an ending.
fs::path token_path(const fs::path& path);

/// The file itself, or those in a folder or a glob, in natural order. Of those, it leaves out hidden ones,
/// and those that only accompany data, such as masks. Empty if there is nothing.
std::vector<fs::path> data_files(const fs::path& path);

/// Like data_files, and throws InputError if there is nothing.
std::vector<fs::path> existing_data_files(const fs::path& path);

enum class FileKind {
  kTokens,
  kProse,
  kRecords,  ///< Text such as JSON Lines or CSV.
  kOther,    ///< Such as Parquet, or anything compressed.
};

FileKind kind_of(const fs::path& name, std::string_view contents);
FileKind kind_of(const fs::path& file);

/// False if there are no files.
bool are_all(FileKind kind, const std::vector<fs::path>& files);

}  // namespace deepscale
