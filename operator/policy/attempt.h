#pragma once

#include <string>
#include <vector>

#include "operator/policy/decision.h"
#include "operator/policy/spares.h"

namespace deepscale::op {

/// The running attempt, as the policies see it. It points into the Observation.
struct Attempt {
  std::vector<const Pod*> pods;  ///< In rank order.
  std::vector<Member> members;   ///< One for each pod.
  Progress progress;
  Spares spares;

  /// The member that the ranks find slow, or null.
  const Member* straggler() const;
  std::string describe_straggler() const;
  /// Whether a spare is ready or a node is free.
  bool has_replacement(const Observation& seen) const;
};

bool has_agent(const Member& member);

/// The pod that has each rank's label, or else the last one that had it, or null.
std::vector<const Pod*> pods_by_rank(const Job& job, const std::vector<Pod>& all);

/// `status.members` for these pods, in rank order.
std::string members_hash(const std::vector<const Pod*>& pods);

/// Tells the agents of these pods to run the attempt of the decision's status. `others` are the job's other
/// usable pods.
Directive run_directive(const Decision& decision, const Observation& seen,
                        const std::vector<const Pod*>& pods, const std::vector<const Pod*>& others);

/// Watches the members that are left, and tells them to run if the hostfile can still be given.
void direct_members(Decision& decision, const Observation& seen, const Attempt& attempt);

}  // namespace deepscale::op
