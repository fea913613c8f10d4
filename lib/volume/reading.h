#pragma once

// Reads files that others are writing, which rules out mapping them. Throws filesystem_error.

#include <optional>

#include "lib/storage/file.h"

namespace deepscale::volume {

/// Throws for `path`, with the cause in errno.
[[noreturn]] void fail_on(const fs::path& path);

/// Up to `size` bytes from `offset`; fewer only at the end of the file.
std::string read_range(const fs::path& path, int64_t offset, int64_t size);

/// The same, but a file that does not exist is empty.
std::string read_range_if_any(const fs::path& path, int64_t offset, int64_t size);

/// Removes the first line from `text` and returns it without its line feed; nothing if it has none.
std::optional<std::string_view> take_line(std::string_view& text);

}  // namespace deepscale::volume
