#include "operator/policy/bans.h"

#include <algorithm>

#include "lib/base/format.h"

namespace deepscale::op {
namespace {

constexpr size_t kBansKept = 10;

bool is_program_at_fault(const JobStatus& status, Cause cause) {
  return std::ranges::any_of(status.bans,
                             [&](const Ban& each) { return each.is_cleared && each.cause == cause; });
}

/// If the latest recovery moved this very rank for this cause, clears the node that it was moved off.
bool clear_predecessor(JobStatus& status, Cause cause, int rank) {
  if (status.bans.empty() || status.recoveries.empty()) return false;
  Ban& latest = status.bans.back();
  const Recovery& recovery = status.recoveries.back();
  if (recovery.cause != cause_name(cause) || recovery.node != latest.node || latest.rank != rank)
    return false;
  return latest.is_cleared = true;
}

}  // namespace

bool is_banned(const JobStatus& status, const std::string& node) {
  return std::ranges::any_of(status.bans,
                             [&](const Ban& each) { return !each.is_cleared && each.node == node; });
}

void weigh_failure(JobStatus& status, Verdict& verdict, int rank,
                   const std::function<bool()>& has_replacement) {
  if (status.restarts == 0 || status.recoveries.empty()) return;  // earlier faults are forgiven
  if (clear_predecessor(status, Cause::kBadNode, rank)) {
    verdict.message = formatted("{} was not at fault, since its replacement fails alike: {}",
                                status.bans.back().node, verdict.message);
    return;
  }
  const Recovery& last = status.recoveries.back();
  const Cause last_cause = cause_named(last.cause);
  if (last.node != verdict.node || (last_cause != Cause::kRankFailed && last_cause != Cause::kHang) ||
      is_program_at_fault(status, Cause::kBadNode) || !has_replacement()) {
    return;
  }
  verdict.cause = Cause::kBadNode;
  verdict.message =
      formatted("replacing {}, the first to fail twice running: {}", verdict.node, verdict.message);
  ban(status, verdict.node, Cause::kBadNode, rank);
}

bool weigh_slowness(JobStatus& status, int rank) {
  clear_predecessor(status, Cause::kSlowNode, rank);
  return !is_program_at_fault(status, Cause::kSlowNode);
}

void ban(JobStatus& status, const std::string& node, Cause cause, int rank) {
  status.bans.push_back({node, cause, rank});
  if (status.bans.size() > kBansKept)
    status.bans.erase(std::ranges::find(status.bans, false, &Ban::is_cleared));
}

}  // namespace deepscale::op
