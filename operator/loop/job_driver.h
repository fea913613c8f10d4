#pragma once

#include "kube/client.h"
#include "link/fleet.h"
#include "operator/loop/cluster_state.h"

namespace deepscale::op {

/// Gathers one job's observation and carries out its plan. It decides nothing.
class JobDriver {
 public:
  JobDriver(link::JobIdentity identity, kube::Client& client, link::Fleet& fleet, ClusterState& state);
  JobDriver(const JobDriver&) = delete;
  ~JobDriver();

  /// Never throws: a failure is logged, and holds up only this job, for a second. `awaited` are the free
  /// nodes that are kept for the jobs ahead of it.
  void run(Time now, const std::set<std::string>& awaited);
  /// Those that are to be kept for this one.
  const std::vector<std::string>& awaited() const { return awaited_; }

 private:
  const Job& job() const { return *state_.find_job(identity_.uid); }
  Observation observe(Time now, const std::set<std::string>& awaited);
  void look_up_claim(Time now);
  void carry_out(const Plan& plan, Time now);
  void write_status(const JobStatus& status);
  void emit(const Event& event);
  void create_pods(const Plan& plan, Time now);
  void label_pod(const Ranking& ranking);
  void end_group(const std::string& group);
  void publish_hostfile(const std::string& text);

  link::JobIdentity identity_;
  kube::Client& client_;
  link::Fleet& fleet_;
  ClusterState& state_;

  Time paused_until_;
  Claim claim_ = Claim::kUnknown;
  Time claim_looked_up_;
  std::optional<Refusal> refusal_;
  std::map<std::string, Shun> shunned_;
  std::string published_hostfile_;
  std::vector<std::string> awaited_;
  std::set<std::string> ended_groups_;
};

}  // namespace deepscale::op
