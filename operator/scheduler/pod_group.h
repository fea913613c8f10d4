#pragma once

// The pods of a job with Kueue's queue label form a pod group, which Kueue admits as a whole.
//
// Every pod says that the group is not retriable, so Kueue frees its quota once none of them runs: on
// suspension, deletion, preemption and at the end. While some do, a replacement takes a failed one's place.

#include "operator/state/observation.h"

namespace deepscale::op {

/// The group that new pods join: that of the survivors, or else a new one. Empty without a queue.
std::string group_for_new_pods(const Observation& seen);

/// Kueue deletes a new pod as one too many until the pod that it replaces has failed.
enum class Vacancy { kOpen, kOpening, kBlocked };
Vacancy vacancy_in(const std::string& group, const Observation& seen);

/// Groups that the job has left, but whose quota a pod on a lost node would hold for as long as that lasts.
std::set<std::string> stuck_groups(const Observation& seen);

}  // namespace deepscale::op
