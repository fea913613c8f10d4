#pragma once

#include "cli/remote/job_volume.h"
#include "lib/volume/log_reader.h"

namespace deepscale::jobs {

/// A page of a job's log, as read_logs gives it. Where the volume cannot be read or has none, the lines come
/// from the pods that still exist, know no attempt, and the page's `note` says so.
Json read_job_logs(Cluster& cluster, JobVolume& volume, const Json& job, const volume::LogQuery& query);

/// The lines of a pod's log that came after `seen`, the time of the last one read, which this moves on. The
/// log was asked for from that time, so if `text` lacks that last line, a gap comes first.
std::vector<LogLine> pod_lines_after(const std::string& pod, std::string_view text, std::string& seen);

/// Takes a line of a pod's log with its time, and the agent's mark of its rank if it has one.
std::optional<LogLine> parse_pod_line(std::string_view line);

}  // namespace deepscale::jobs
