#include "operator/policy/reserve.h"

#include <algorithm>

#include "lib/recovery/resize.h"
#include "operator/policy/bans.h"
#include "operator/policy/diagnose.h"
#include "operator/policy/moves.h"
#include "operator/policy/place.h"

namespace deepscale::op {
namespace {

constexpr Seconds kNewFor{60};

}  // namespace

Reserve sort_out_reserve(Plan& plan, const Observation& seen, const std::vector<const Pod*>& members) {
  const std::set<const Pod*> is_member(members.begin(), members.end());
  const bool any_answers = reaches_any_agent(seen);
  const auto is_new = [&](const Pod* pod) { return seen.now - pod->starting_since < kNewFor; };
  Reserve reserve;
  for (const Pod& pod : seen.pods) {
    if (!is_kept(pod, seen.job) || is_member.contains(&pod)) continue;
    if (diagnose(pod, plan, seen, any_answers).kind == Verdict::Kind::kContinue &&
        !is_banned(plan.status, pod.node)) {
      reserve.pods.push_back(&pod);
    } else if (pod.state == Pod::State::kEnded && is_new(&pod)) {
      ++reserve.broken;
    } else {
      remove_pod(plan, pod, false);
    }
  }
  std::ranges::stable_sort(
      reserve.pods, {}, [&](const Pod* pod) { return std::pair(!is_ready(*pod, seen), pod->node.empty()); });
  const JobSpec& spec = seen.job.spec;
  const size_t most = std::max<int64_t>(0, spec.nodes - std::ssize(members)) + spec.spare_nodes;
  for (; reserve.pods.size() > most; reserve.pods.pop_back()) remove_pod(plan, *reserve.pods.back(), false);
  for (const Pod* pod : reserve.pods) {
    reserve.ready += is_ready(*pod, seen) ? 1 : 0;
    reserve.is_filling =
        reserve.is_filling || (!is_ready(*pod, seen) && is_new(pod) && !has_start_error(*pod));
  }
  return reserve;
}

void fill_reserve(Plan& plan, const Observation& seen, const std::vector<const Pod*>& members,
                  const Reserve& reserve) {
  const JobSpec& spec = seen.job.spec;
  const int size = static_cast<int>(members.size());
  const int held = size + static_cast<int>(reserve.pods.size()) + reserve.broken;
  int wanted = std::max(size, spec.nodes) + spec.spare_nodes - held;
  if (wanted <= 0 || !plan.remove.empty() || (seen.refusal && seen.refusal->is_fresh(seen.now))) return;
  std::vector<std::string> nodes(wanted);
  if (spec.placement.mode == PlacementSpec::Mode::kPin) {
    // It takes no node that would only stand idle, for want of others to make up a larger size.
    const int free = free_nodes(members, seen);
    wanted =
        std::min(free, std::max(size, largest_size(spec, held + free).value_or(0)) + spec.spare_nodes - held);
    if (wanted <= 0) return;
    nodes = nodes_near(members, wanted, seen);
  }
  NewPod pod{.rank = 0, .generation = plan.status.pod_generation, .is_spare = true};
  for (const std::string& node : nodes) {
    while (is_name_taken(pod, seen)) ++pod.rank;
    pod.node = node;
    plan.create.push_back(pod);
    ++pod.rank;
  }
}

}  // namespace deepscale::op
