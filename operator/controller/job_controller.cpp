#include "operator/controller/job_controller.h"

#include "lib/rpc/signing.h"
#include "operator/scheduler/queue.h"

namespace deepscale::op {

bool JobController::run_pass(const std::function<bool(const std::string& ns)>& listed,
                             const std::function<std::optional<Refusal>(const Job&)>& prepare) {
  state_.expire(env_.now());
  std::erase_if(drivers_, [&](const auto& driver) { return state_.find_job(driver.first) == nullptr; });
  Reservations ahead;
  StartGate gate;
  for (const auto& [uid, driver] : drivers_) {
    if (driver.is_creating()) gate.note_creating(state_.find_job(uid)->ns);
  }
  for (const std::string& uid : queue_order(state_)) {
    if (!env_.may_act()) return false;
    const std::string ns = state_.find_job(uid)->ns;
    if (!drivers_.contains(uid)) {
      if (!listed(ns)) continue;  // its pods would seem lost
      drivers_.try_emplace(uid, rpc::JobIdentity{uid, rpc::job_key(master_key_, uid)}, env_, state_);
    }
    JobDriver& driver = drivers_.at(uid);
    const bool is_retry = driver.was_refused();
    driver.hold_for(prepare(*state_.find_job(uid)));
    driver.run(env_.now(), ahead, gate.admits(ns, is_retry));
    if (driver.has_begun_creating()) gate.note_begun(ns, is_retry);
    if (driver.is_creating()) gate.note_creating(ns);
  }
  if (gate.has_any_begun()) env_.wake();
  return true;
}

std::vector<const Job*> JobController::jobs() const {
  std::vector<const Job*> jobs = state_.jobs();
  std::erase_if(jobs, [&](const Job* job) { return !drivers_.contains(job->uid); });
  return jobs;
}

}  // namespace deepscale::op
