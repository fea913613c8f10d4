#pragma once

#include "lib/formats/output/metrics.h"

namespace deepscale::agent {

/// Reads metrics.jsonl as it grows. The file may be absent, or be replaced by a longer copy. If what came
/// before the place of reading has changed, it starts again from the top.
class MetricsTail {
 public:
  struct Place {
    int64_t offset = 0;
    std::string seal;  ///< A hash of the bytes just before.

    bool operator==(const Place&) const = default;
  };

  struct Line {
    Place start;
    MetricsLine metrics;
  };

  MetricsTail(fs::path path, Place place) : path_(std::move(path)), place_(std::move(place)) {}

  /// Passes over the lines that begin before the last few kibibytes.
  void skip_to_recent();

  /// The next whole lines, up to a mebibyte of them, less those that are no metrics.
  std::vector<Line> read();

  /// Whether the last `read` left something for the next.
  bool has_more() const { return has_more_; }

 private:
  fs::path path_;
  Place place_;
  bool has_more_ = false;
};

}  // namespace deepscale::agent
