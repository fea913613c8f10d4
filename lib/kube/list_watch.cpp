#include "lib/kube/list_watch.h"

#include <algorithm>

namespace deepscale::kube::list_watch {
namespace {

// A watch that ends sooner than this, with no event, is not taken as a sign of health.
constexpr auto kShortWatch = std::chrono::seconds(1);

State after_setback(std::variant<List, Watch> action, int setbacks, const Backoff& backoff) {
  constexpr int kMaxDoublings = 20;
  return {.action = std::move(action),
          .setbacks = std::min(setbacks + 1, kMaxDoublings),
          .pause = std::min(backoff.first * (1 << setbacks), backoff.longest)};
}

// A list does not clear the setbacks, or a server that refuses every watch would be listed in a tight loop.
State after_list(const State& state, const Outcome& outcome, const Backoff& backoff) {
  if (outcome.error_code) return after_setback(List{}, state.setbacks, backoff);
  return {.action = Watch{outcome.resource_version}, .setbacks = state.setbacks};
}

State after_watch(const State& state, const Outcome& outcome, const Backoff& backoff) {
  const bool advanced = !outcome.resource_version.empty();
  const Watch resume = advanced ? Watch{outcome.resource_version} : std::get<Watch>(state.action);
  if (!outcome.error_code && (advanced || outcome.duration >= kShortWatch)) return {.action = resume};
  // A slow failure, such as a timeout, has paced itself; only one that comes quickly needs a longer pause.
  const int setbacks = advanced || outcome.duration >= backoff.longest ? 0 : state.setbacks;
  // After no answer, or an overloaded server's, the version is still good. Any other error may mean that
  // the version has expired or that an event was lost.
  const int code = outcome.error_code.value_or(0);
  if (code == 0 || code == 429) return after_setback(resume, setbacks, backoff);
  return after_setback(List{}, setbacks, backoff);
}

}  // namespace

State next_state(const State& state, const Outcome& outcome, const Backoff& backoff) {
  return std::holds_alternative<List>(state.action) ? after_list(state, outcome, backoff)
                                                    : after_watch(state, outcome, backoff);
}

}  // namespace deepscale::kube::list_watch
