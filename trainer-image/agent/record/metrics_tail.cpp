#include "trainer-image/agent/record/metrics_tail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

namespace deepscale::agent {
namespace {

constexpr int64_t kSealedBytes = 256;
constexpr int64_t kRecentBytes = 16 << 10;
constexpr int64_t kBytesAtOnce = 1 << 20;

/// A stretch of a file, with the bytes before it that a seal covers.
class Stretch {
 public:
  /// Opens the file anew, which is what makes NFS show another node's writes. A negative `from` counts from
  /// the end.
  Stretch(const fs::path& path, int64_t from) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat info{};
    if (!file || fstat(file.get(), &info) != 0) return;
    if (from < 0) from += info.st_size;
    start_ = std::max<int64_t>(0, from - kSealedBytes);
    bytes_.resize(std::clamp<int64_t>(info.st_size - start_, 0, kSealedBytes + kBytesAtOnce));
    const ssize_t count = pread(file.get(), bytes_.data(), bytes_.size(), start_);
    was_read_ = count >= 0;
    bytes_.resize(was_read_ ? count : 0);
  }

  bool was_read() const { return was_read_; }
  int64_t start() const { return start_; }
  int64_t end() const { return start_ + std::ssize(bytes_); }
  std::string_view from(int64_t offset) const { return std::string_view(bytes_).substr(offset - start_); }

  MetricsTail::Place place_at(int64_t offset) const {
    if (offset == 0) return {};
    const int64_t first = std::max(start_, offset - kSealedBytes);
    return {offset, short_hash(from(first).substr(0, offset - first), 16)};
  }

 private:
  int64_t start_ = 0;
  std::string bytes_;
  bool was_read_ = false;
};

}  // namespace

void MetricsTail::skip_to_recent() {
  const Stretch last(path_, -kRecentBytes);
  if (last.start() == 0) return;
  const int64_t recent = std::min(last.start() + kSealedBytes, last.end());
  const size_t length = last.from(recent).find('\n');
  place_ =
      last.place_at(length == std::string_view::npos ? recent : recent + static_cast<int64_t>(length) + 1);
}

std::vector<MetricsTail::Line> MetricsTail::read() {
  const Stretch stretch(path_, place_.offset);
  has_more_ = false;
  if (!stretch.was_read()) return {};
  if (stretch.end() < place_.offset || stretch.place_at(place_.offset) != place_) {
    place_ = {};
    has_more_ = true;
    return {};
  }
  const int64_t first = place_.offset;
  std::vector<Line> lines;
  while (true) {
    const std::string_view rest = stretch.from(place_.offset);
    const size_t length = rest.find('\n');
    if (length == std::string_view::npos) break;
    if (auto metrics = parse_metrics_line(rest.substr(0, length)))
      lines.push_back({place_, std::move(*metrics)});
    place_ = stretch.place_at(place_.offset + static_cast<int64_t>(length) + 1);
  }
  has_more_ = stretch.end() - first >= kBytesAtOnce;
  if (has_more_ && place_.offset == first)
    place_ = stretch.place_at(stretch.end());  // too long to be metrics
  return lines;
}

}  // namespace deepscale::agent
