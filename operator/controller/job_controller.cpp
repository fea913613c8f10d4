#include "operator/controller/job_controller.h"

#include <algorithm>

#include "lib/rpc/signing.h"
#include "operator/scheduler/queue.h"

namespace deepscale::op {
namespace {

// For the calls of all jobs in a pass. Most are over by then, and the job keeps its turn.
constexpr std::chrono::milliseconds kPatience{50};
// After so long, the jobs that wait to start give way to a recovery.
constexpr std::chrono::milliseconds kTimeForWaitingJobs{50};
constexpr int kMostRoutineCalls = 16;

}  // namespace

bool JobController::run_pass(const std::function<bool(const std::string& ns)>& listed,
                             const std::function<Preparation(const Job&)>& prepare) {
  state_.expire(env_.now());
  drop_drivers_of_deleted_jobs();
  Reservations ahead;
  StartGate gate;
  int calls = 0;
  for (const auto& [uid, driver] : drivers_) {
    if (driver.is_creating()) gate.note_creating(state_.find_job(uid)->ns);
  }
  const auto patient_until = env_.steady_now() + kPatience;
  std::chrono::steady_clock::duration spent_on_waiting{};
  bool is_cut_short = false;
  for (const std::string& uid : queue_order(state_)) {
    if (!env_.may_act()) return false;
    const Job& job = *state_.find_job(uid);
    const std::string ns = job.ns;
    const bool is_waiting = job.status.phase == Phase::kNew || job.status.phase == Phase::kPending;
    if (!drivers_.contains(uid)) {
      if (!listed(ns)) continue;  // its pods would seem lost
      drivers_.try_emplace(uid, rpc::JobIdentity{uid, rpc::job_key(master_key_, uid)}, env_, state_);
    }
    JobDriver& driver = drivers_.at(uid);
    const bool is_retry = driver.was_refused();
    const Preparation preparation = prepare(job);
    driver.hold_for(preparation.refusal);
    const auto began = env_.steady_now();
    driver.run({env_.now(), patient_until, !preparation.is_under_way && gate.admits(ns, is_retry),
                calls < kMostRoutineCalls},
               ahead);
    if (driver.has_begun_creating()) gate.note_begun(ns, is_retry);
    if (driver.is_creating()) gate.note_creating(ns);
    if (driver.has_fresh_call()) ++calls;
    if (!is_waiting) continue;
    if (preparation.is_fresh || driver.is_deciding()) gate.hold();
    spent_on_waiting += env_.steady_now() - began;
    if (spent_on_waiting < kTimeForWaitingJobs) continue;
    spent_on_waiting = {};
    is_cut_short = is_cut_short || is_any_urgent();
    if (is_cut_short) gate.hold();
  }
  if (gate.has_any_begun() || is_cut_short) env_.wake();
  return true;
}

void JobController::drop_drivers_of_deleted_jobs() {
  std::erase_if(abandoned_, [](const auto& task) { return task->ends_within({}); });
  for (auto& [uid, driver] : drivers_) {
    if (state_.find_job(uid) == nullptr) abandoned_.push_back(driver.abandon_calls());
  }
  std::erase_if(drivers_, [&](const auto& driver) { return state_.find_job(driver.first) == nullptr; });
}

bool JobController::is_any_urgent() {
  return std::ranges::any_of(drivers_, [](auto& each) { return each.second.is_urgent(); });
}

std::vector<const Job*> JobController::jobs() const {
  std::vector<const Job*> jobs = state_.jobs();
  std::erase_if(jobs, [&](const Job* job) { return !drivers_.contains(job->uid); });
  return jobs;
}

}  // namespace deepscale::op
