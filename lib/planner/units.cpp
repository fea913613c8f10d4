#include "lib/planner/units.h"

#include "lib/base/format.h"

namespace deepscale::planner {

std::string gibibytes(double bytes) {
  return bytes > 0 && bytes < kGiB / 10 ? formatted("{:.1f} MiB", bytes / 0x1p20)
                                        : formatted("{:.1f} GiB", bytes / kGiB);
}

std::string duration_text(double seconds) {
  if (seconds < 0.01) return formatted("{:.2f} ms", seconds * 1e3);
  if (seconds < 1) return formatted("{:.0f} ms", seconds * 1e3);
  if (seconds < 120) return formatted("{:.2f} s", seconds);
  if (seconds < 7200) return formatted("{:.1f} min", seconds / 60);
  if (seconds < 2 * kSecondsPerDay) return formatted("{:.1f} h", seconds / 3600);
  return formatted("{:.1f} days", seconds / kSecondsPerDay);
}

std::string abbreviated(double count) {
  for (const auto& [unit, suffix] : {std::pair{1e12, 'T'}, {1e9, 'B'}, {1e6, 'M'}, {1e3, 'K'}}) {
    if (count >= unit) return formatted("{:.2f}{}", count / unit, suffix);
  }
  return formatted("{:.2f}", count);
}

}  // namespace deepscale::planner
