#include "trainer-image/agent/state/isolation.h"

#include <algorithm>

namespace deepscale::agent {
namespace {

// One lost packet must not stop a job. Two searches take 4 s, which kSelfHaltMargin allows for.
constexpr int kSearchesBeforeHalting = 2;
constexpr Seconds kLatestSearch{2.5};

}  // namespace

Course choose_course(const Isolation& isolation, const AgentStatus& status) {
  if (!isolation.halt_after || status.state != AgentStatus::State::kRunning) return Course::kGoOn;
  if (isolation.unconfirmed_for < std::min(*isolation.halt_after / 2, kLatestSearch)) return Course::kGoOn;
  const bool is_cut_off = isolation.unconfirmed_for >= *isolation.halt_after &&
                          isolation.vain_searches >= kSearchesBeforeHalting && !status.hears_next;
  return is_cut_off ? Course::kHalt : Course::kSearch;
}

bool is_on_its_own(const Isolation& isolation, const AgentStatus& status) {
  // During a save the pods leave one by one.
  return !isolation.expects_next || status.is_stopping();
}

}  // namespace deepscale::agent
