#pragma once

// The recovery policy, which the operator and `deepscale run` both apply.

#include <optional>
#include <string>
#include <vector>

#include "core/clock.h"
#include "core/job/spec.h"
#include "core/recovery/agent_state.h"

namespace deepscale {

/// What calls to an agent have shown. Times are ages, so that no clock enters a decision.
struct Contact {
  std::optional<AgentStatus> status;  ///< Absent until it first answers.
  Seconds since_asked{};              ///< Since the start of the last call that it answered.
  Seconds since_state_changed{};
  Seconds since_step{1e9};  ///< Since it last showed a new step.
  Seconds silent_for{};     ///< How long calls have gone unanswered; 0 if the last was answered.
};

/// One node of a running attempt.
struct Member {
  /// What Kubernetes (or the operating system, on one machine) says of the agent's process.
  enum class Presence {
    kAlive,
    kLeaving,  ///< It is being evicted and may still be saving.
    kEvicted,
    kDied,  ///< It ended unasked on a live node.
    kGone,  ///< Its pod or its node no longer exists.
  };
  std::string node;
  Presence presence = Presence::kAlive;
  std::string detail;  ///< For kDied and kGone: what happened, for a person.
  bool node_ready = true;
  Contact contact;
};

enum class Cause { kRankFailed, kNodeLost, kEvicted };

std::string_view cause_name(Cause cause);

struct Verdict {
  enum class Kind { kContinue, kSucceed, kFail, kRestart };
  Kind kind = Kind::kContinue;
  std::string message;  ///< With kContinue, empty unless something is amiss.
  Cause cause = Cause::kRankFailed;
  std::string node;             ///< The node to blame, if there is one.
  std::vector<size_t> replace;  ///< The members that cannot take part in the next attempt.

  bool counts_against_limit() const { return kind == Kind::kRestart && cause == Cause::kRankFailed; }
};

/// Decides what becomes of `attempt`, after `restarts` counted restarts.
Verdict judge_attempt(int attempt, const std::vector<Member>& members, const RecoverySpec& spec,
                      int64_t restarts);

/// A restart for a failure that the program may be to blame for, or the job's end if none are left.
Verdict charge_restart(const RecoverySpec& spec, int64_t restarts, const std::string& node,
                       const std::string& message);

/// The furthest progress that any member shows in `attempt`.
Progress latest_progress(int attempt, const std::vector<Member>& members);

/// How long to wait before the next attempt, given the step at which each recent one ended, oldest first.
/// Nothing after a first fault; it doubles for as long as attempts get no further.
Seconds restart_delay(const std::vector<int64_t>& fault_steps);

/// After this long without a fault, the count of restarts returns to 0.
inline constexpr Seconds kForgiveAfter{3600};

}  // namespace deepscale
