#pragma once

#include "operator/policy/reconcile.h"

namespace deepscale::op {

/// Copies the attempt's progress to the status, and brings the goodput up to date.
void show_progress(JobStatus& status, const Progress& progress, Time now);

/// Whether that is due, which it is at most every ten seconds.
bool is_progress_stale(const JobStatus& status, const Progress& progress, Time now);

/// Whether the status has yet to show a step of the current attempt.
bool lacks_first_step(const JobStatus& status);

/// The attempt is training: closes the recoveries that led to it.
void note_training(Plan& plan, const Progress& progress, Time now);

}  // namespace deepscale::op
