#include "operator/policy/keys.h"

#include <algorithm>

#include "operator/policy/moves.h"

namespace deepscale::op {
namespace {

constexpr Seconds kMountPatience{3};
// The address of a pod that has just died may already be another job's.
constexpr Seconds kStaleAddressPatience{10};

}  // namespace

std::set<std::string> awaited_keys(const Observation& seen) {
  std::set<std::string> names;
  for (const Pod& pod : seen.pods) {
    if (is_kept(pod, seen.job) && pod.state == Pod::State::kWaiting && !pod.node.empty() &&
        !pod.key_secret.empty() && seen.now - pod.starting_since >= kMountPatience) {
      names.insert(pod.key_secret);
    }
  }
  return names;
}

const Pod* find_pod_with_other_key(const Observation& seen) {
  const auto found = std::ranges::find_if(seen.pods, [&](const Pod& pod) {
    const auto contact = seen.contacts.find(pod.uid);
    if (contact == seen.contacts.end() || contact->second.rebuff != Rebuff::kOtherKey) return false;
    // An agent reads its key once, so one that has ever answered has the right one.
    return is_kept(pod, seen.job) && pod.state == Pod::State::kRunning && !contact->second.status &&
           (pod.key_secret != seen.job.pod_template.key_secret ||
            contact->second.silent_for >= kStaleAddressPatience);
  });
  return found == seen.pods.end() ? nullptr : &*found;
}

}  // namespace deepscale::op
