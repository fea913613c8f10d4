#include "operator/policy/keys.h"

#include <algorithm>

#include "lib/base/format.h"

namespace deepscale::op {
namespace {

constexpr Seconds kMountPatience{3};
// The address of a pod that has just died may already be another job's.
constexpr Seconds kStaleAddressPatience{10};

}  // namespace

std::set<std::string> awaited_keys(const Observation& seen) {
  std::set<std::string> names;
  for (const Pod& pod : seen.pods) {
    if (seen.keeps(pod) && pod.state == Pod::State::kWaiting && !pod.node.empty() &&
        !pod.key_secret.empty() && seen.now - pod.starting_since >= kMountPatience) {
      names.insert(pod.key_secret);
    }
  }
  return names;
}

bool replace_pods_with_other_key(Decision& decision, const Observation& seen) {
  const auto found = std::ranges::find_if(seen.pods, [&](const Pod& pod) {
    const auto contact = seen.contacts.find(pod.uid);
    if (contact == seen.contacts.end() || contact->second.call_error != CallError::kOtherKey) return false;
    // An agent reads its key once, so one that has ever answered has the right one.
    return seen.keeps(pod) && pod.state == Pod::State::kRunning && !contact->second.status &&
           (pod.key_secret != seen.job.pod_template.key_secret ||
            contact->second.silent_for >= kStaleAddressPatience);
  });
  if (found == seen.pods.end()) return false;
  // The kubelets' SIGTERM makes the ranks save, which no call of ours could.
  decision.end_attempt(
      Phase::kPending, reasons::kKeyChanged,
      formatted("the key in the Secret {} is not the operator's, as after a reinstall. The pods save and "
                "are replaced",
                found->key_secret));
  decision.delete_all_pods(seen, true);
  return true;
}

}  // namespace deepscale::op
