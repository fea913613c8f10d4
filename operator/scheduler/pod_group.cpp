#include "operator/scheduler/pod_group.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::op {
namespace {

// After a pod's grace period, for its kubelet to report its end.
constexpr Seconds kReportPatience{20};
constexpr int kSuffixLength = 6;

/// A pod's label is its author's word, and could name any Workload of the namespace.
bool is_named_for(const std::string& group, const Job& job) {
  return group.starts_with(job.name + "-") && group.size() == job.name.size() + 1 + kSuffixLength;
}

bool is_leaving_a_node(const Pod& pod) { return pod.deadline && !pod.is_gone && !pod.node.empty(); }

bool is_overdue(const Pod& pod, Time now) { return now - kReportPatience > *pod.deadline; }

}  // namespace

std::string group_for_new_pods(const Observation& seen) {
  const Job& job = seen.job;
  if (job.spec.placement.queue.empty()) return "";
  for (const Pod& pod : seen.pods) {
    if (seen.keeps(pod)) return pod.group;
  }
  return formatted("{}-{}", job.name,
                   short_hash(formatted("{} {}", job.uid, job.status.pod_generation), kSuffixLength));
}

Vacancy vacancy_in(const std::string& group, const Observation& seen) {
  Vacancy vacancy = Vacancy::kOpen;
  for (const Pod& pod : seen.pods) {
    if (group.empty() || pod.group != group || !is_leaving_a_node(pod) || pod.has_failed) continue;
    if (pod.is_over || is_overdue(pod, seen.now)) return Vacancy::kBlocked;
    vacancy = Vacancy::kOpening;
  }
  return vacancy;
}

std::set<std::string> stuck_groups(const Observation& seen) {
  std::set<std::string> groups;
  for (const Pod& pod : seen.pods) {
    if (is_named_for(pod.group, seen.job) && is_leaving_a_node(pod) && !pod.is_over &&
        is_overdue(pod, seen.now)) {
      groups.insert(pod.group);
    }
  }
  for (const Pod& pod : seen.pods) {
    if (seen.keeps(pod) && !pod.is_over) groups.erase(pod.group);
  }
  return groups;
}

}  // namespace deepscale::op
