#pragma once

// Where a log lacks lines. A gap is shown as a line of the agent's, worded as the agent words its own note of
// lines that it had to drop.

#include <optional>
#include <span>
#include <string>

#include "lib/formats/output/logs.h"

namespace deepscale::volume {

/// Reads "WHAT left out here: WHY".
LogLine gap_line(Time time, std::string_view what, std::string_view why);
bool is_gap(const LogLine& line);

/// Whether the part before this one is gone. `files` is a listing, in order.
bool lacks_part_before(std::span<const LogFile> files, const LogFile& file);
LogLine part_gap(const LogFile& file, Time time);

/// The first of the attempts just before this one that have no file, if there are any.
std::optional<int> first_lacking_attempt(std::span<const LogFile> files, int attempt);
LogLine attempt_gap(int first_lacking, int attempt, Time time);

}  // namespace deepscale::volume
