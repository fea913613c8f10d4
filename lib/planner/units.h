#pragma once

// Amounts as a person reads them.

#include <string>

namespace deepscale::planner {

inline constexpr double kGiB = 0x1p30;
inline constexpr double kSecondsPerDay = 86400;

/// "12.3 GiB", or "4.5 MiB" below a tenth of one.
std::string gibibytes(double bytes);

/// "850 ms", "12.3 s", "4.5 min", "7.0 h", "2.5 days".
std::string duration_text(double seconds);

/// "8.03B", with K, M, B or T.
std::string abbreviated(double count);

}  // namespace deepscale::planner
