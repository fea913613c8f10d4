#include "lib/recovery/stall.h"

#include <algorithm>
#include <set>

namespace deepscale {

Quiet measure_quiet(int attempt, const std::vector<Member>& members) {
  Seconds since_activity = Seconds::max();
  Seconds oldest_answer{};
  for (const Member& member : members) {
    const Contact& contact = member.contact;
    const bool is_heard_of = contact.status && contact.status->attempt == attempt;
    if (is_heard_of)
      since_activity = std::min(since_activity, contact.since_asked + contact.status->quiet_for);
    if (member.has_finished(attempt)) continue;  // it prints no more, so its answer cannot be out of date
    if (!is_heard_of) return {};
    oldest_answer = std::max(oldest_answer, contact.since_asked);
  }
  return {since_activity - oldest_answer, since_activity};
}

Partition find_partition(int attempt, const std::vector<Member>& members) {
  const auto answers = [&](const Member& member) {
    const Contact& contact = member.contact;
    return contact.status && contact.status->attempt == attempt && contact.silent_for == Seconds::zero() &&
           !member.has_finished(attempt);
  };
  Partition partition;
  std::set<std::pair<size_t, size_t>> broken;
  for (size_t caller = 0; caller < members.size(); ++caller) {
    if (!answers(members[caller])) continue;
    const Contact& contact = members[caller].contact;
    for (const auto& [pod_uid, time] : contact.status->unheard) {
      const auto called = std::ranges::find(members, pod_uid, &Member::pod_uid);
      if (called == members.end() || !answers(*called)) continue;
      // Only an answer from after the break tells it from a node that is simply down.
      const Seconds overlap = contact.since_asked + time - called->contact.since_asked;
      if (overlap <= Seconds::zero()) continue;
      const size_t index = called - members.begin();
      broken.emplace(std::min(caller, index), std::max(caller, index));
      partition.lasted = std::max(partition.lasted, std::min(time, overlap));
    }
  }
  std::map<size_t, int> counts;
  for (const auto& [one, other] : broken) {
    ++counts[one];
    ++counts[other];
  }
  for (const auto& [member, pairs] : counts) {
    if (pairs >= partition.pairs) partition = {member, pairs, partition.lasted};
  }
  return partition;
}

}  // namespace deepscale
