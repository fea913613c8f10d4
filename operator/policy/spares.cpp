#include "operator/policy/spares.h"

#include <algorithm>

#include "lib/recovery/resize.h"
#include "operator/policy/pod_health.h"
#include "operator/scheduler/placement.h"
#include "operator/scheduler/pod_group.h"

namespace deepscale::op {
namespace {

constexpr Seconds kNewFor{60};
// A network that has just healed may let a spare's answer through before a member's.
constexpr Seconds kSpareConvincesAfter{1.5};

/// When a job's only agent falls silent, a pod on another node shows whether the fault is the node's or the
/// operator's. If it is the node's, that pod takes over. Kueue admits none beyond the group. Several nodes
/// that fall silent at once are more likely behind one switch, and still training.
bool needs_witness(const Observation& seen, const std::vector<const Pod*>& members) {
  if (members.size() != 1 || !seen.job.spec.placement.queue.empty()) return false;
  const Contact contact = seen.contact_with(*members.front());
  return contact.status && contact.silent_for >= Seconds(1);
}

int spares_wanted(const Observation& seen, const std::vector<const Pod*>& members) {
  return std::max(seen.job.spec.spare_nodes, needs_witness(seen, members) ? 1 : 0);
}

/// Until an attempt has a copy of its own, that of the last may be on the pods that it has left out.
bool may_need_earlier_copies(const Job& job, const Progress& progress) {
  const bool has_had_copies = job.status.memory_copy && job.status.memory_copy->is_enabled;
  return (job.spec.uses_builtin_trainer() || has_had_copies) &&
         (progress.step == 0 || (progress.copy.is_on && !progress.copy.is_whole));
}

}  // namespace

Spares review_spares(Decision& decision, const Observation& seen, const std::vector<const Pod*>& members,
                     const Progress& progress) {
  const std::set<const Pod*> is_member(members.begin(), members.end());
  const bool any_answers = seen.reaches_any_agent();
  const auto is_new = [&](const Pod* pod) { return seen.now - pod->starting_since < kNewFor; };
  Spares spares;
  for (const Pod& pod : seen.pods) {
    if (!seen.keeps(pod) || is_member.contains(&pod)) continue;
    if (diagnose(decision, seen, pod, any_answers).kind == Verdict::Kind::kContinue &&
        !decision.status.is_banned(pod.node)) {
      spares.pods.push_back(&pod);
    } else if (pod.state == Pod::State::kEnded && is_new(&pod)) {
      ++spares.broken;
    } else {
      decision.delete_pod(pod, false);
    }
  }
  std::ranges::stable_sort(
      spares.pods, {}, [&](const Pod* pod) { return std::pair(!seen.is_ready(*pod), pod->node.empty()); });
  const JobSpec& spec = seen.job.spec;
  const size_t most = std::max<int64_t>(0, spec.nodes - std::ssize(members)) + spares_wanted(seen, members);
  for (; spares.pods.size() > most && !may_need_earlier_copies(seen.job, progress); spares.pods.pop_back())
    decision.delete_pod(*spares.pods.back(), false);
  for (const Pod* pod : spares.pods) {
    spares.ready += seen.is_ready(*pod) ? 1 : 0;
    if (seen.is_ready(*pod) && seen.contact_with(*pod).answering_for >= kSpareConvincesAfter)
      spares.shows_operator_in_reach = true;
    spares.is_filling = spares.is_filling || (!seen.is_ready(*pod) && is_new(pod) && !pod->has_start_error());
  }
  return spares;
}

void add_spares(Decision& decision, const Observation& seen, const std::vector<const Pod*>& members,
                const Spares& spares) {
  const JobSpec& spec = seen.job.spec;
  const int size = static_cast<int>(members.size());
  const int held = size + static_cast<int>(spares.pods.size()) + spares.broken;
  const int idle = spares_wanted(seen, members);
  int wanted = std::max(size, spec.nodes) + idle - held;
  if (wanted <= 0 || !decision.pods.remove.empty() || seen.is_refused()) return;
  decision.pods.group = group_for_new_pods(seen);
  if (!has_vacancy(decision.pods.group, seen)) return;
  std::vector<std::string> nodes(wanted);
  if (spec.placement.mode == PlacementSpec::Mode::kPin) {
    // It takes no node that would only stand idle, for want of others to make up a larger size.
    const int free = free_nodes(members, seen);
    wanted = std::min(free, std::max(size, largest_size(spec, held + free).value_or(0)) + idle - held);
    if (wanted <= 0) {
      decision.nodes.lacking = std::max(0, spec.nodes + spec.spare_nodes - held);
      return;
    }
    nodes = nodes_near(members, wanted, seen);
  }
  NewPod pod{.rank = 0, .generation = decision.status.pod_generation, .is_spare = true};
  for (const std::string& node : nodes) {
    while (seen.is_name_taken(pod)) ++pod.rank;
    pod.node = node;
    decision.pods.create.push_back(pod);
    ++pod.rank;
  }
}

}  // namespace deepscale::op
