#include "lib/volume/reading.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace deepscale::volume {

void fail_on(const fs::path& path) {
  throw fs::filesystem_error("cannot use", path, {errno, std::generic_category()});
}

std::string read_range(const fs::path& path, int64_t offset, int64_t size) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));  // a FIFO must not block
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) fail_on(path);
  std::string bytes(std::max<int64_t>(0, std::min(info.st_size - offset, size)), '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(file.get(), bytes.data() + done, bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) fail_on(path);
    if (count == 0) bytes.resize(done);
    if (count > 0) done += count;
  }
  return bytes;
}

std::string read_range_if_any(const fs::path& path, int64_t offset, int64_t size) {
  try {
    return read_range(path, offset, size);
  } catch (const fs::filesystem_error& error) {
    if (error.code().value() == ENOENT || error.code().value() == ESTALE) return "";
    throw;
  }
}

std::optional<std::string_view> take_line(std::string_view& text) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end + 1);
  return line;
}

}  // namespace deepscale::volume
