#pragma once

// Summaries, for a terminal.

#include "cli/remote/terminal.h"
#include "lib/base/clock.h"

namespace deepscale::jobs {

/// All about one job. The curve shrinks to fit the screen.
std::string status_text(const Json& summary, const Screen& screen, Time now);

/// A job's name, phase, progress and figures.
std::string brief_status_text(const Json& summary, const Screen& screen, Time now);

std::string list_text(const Json& summaries, bool with_namespaces, Time now);

/// "[####....]", in `cells` + 2 columns.
std::string bar_text(double share, size_t cells);

}  // namespace deepscale::jobs
