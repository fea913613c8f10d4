#pragma once

// A job's calls to the API server, other than for its status and its pods. They wait for the answer and touch
// no ClusterState, so any thread may make them. They throw ApiError.

#include "operator/controller/environment.h"

namespace deepscale::op {

VolumeAccess look_up_volume(Environment& env, const Job& job);
std::optional<ModelReader> look_up_reader(Environment& env, const Job& job);

/// count_claims with the cluster's claims and device classes.
Decision look_up_claims(Environment& env, const Job& job, std::vector<Pod> pods, Time now);

/// Whether the pods of the job's attempt exist, and these nodes too.
bool has_whole_attempt(Environment& env, const Job& job, const std::set<std::string>& nodes);

/// Makes those Secrets again that are gone.
std::vector<Event> restore_keys(Environment& env, const Job& job, const std::set<std::string>& names,
                                const std::string& key);

/// It has something to tell only if the text `is_new`.
std::optional<Event> publish_hostfile(Environment& env, const Job& job, const std::string& text, bool is_new);

}  // namespace deepscale::op
