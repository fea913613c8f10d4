#include "trainer-image/agent/state/isolation.h"

#include <algorithm>

namespace deepscale::agent {
namespace {

// One lost packet must not stop a job. Two probes take 4 s, which kSelfHaltMargin allows for.
constexpr int kProbesBeforeHalting = 2;
constexpr Seconds kLatestProbe{2.5};

}  // namespace

FencingAction choose_fencing_action(const Isolation& isolation, const AgentStatus& status) {
  if (!isolation.halt_after || status.state != AgentStatus::State::kRunning) return FencingAction::kContinue;
  if (isolation.unconfirmed_for < std::min(*isolation.halt_after / 2, kLatestProbe))
    return FencingAction::kContinue;
  const bool is_cut_off = isolation.unconfirmed_for >= *isolation.halt_after &&
                          isolation.failed_probes >= kProbesBeforeHalting && !status.hears_next;
  return is_cut_off ? FencingAction::kHalt : FencingAction::kProbe;
}

bool is_on_its_own(const Isolation& isolation, const AgentStatus& status) {
  // During a save the pods leave one by one.
  return !isolation.expects_next || status.is_stopping();
}

}  // namespace deepscale::agent
