#pragma once

#include "operator/controller/call.h"
#include "operator/controller/dry_run.h"
#include "operator/controller/pod_writer.h"
#include "operator/state/cluster_state.h"

namespace deepscale::op {

/// Gathers one job's observation and carries out the decision. It decides nothing.
///
/// Its calls to the API server run on other threads, one after another, and no decision is made for this job
/// until they are over. So a slow one holds up no other job.
class JobDriver {
 public:
  /// What a pass over the jobs allows this one.
  struct Turn {
    Time now;
    std::chrono::steady_clock::time_point patient_until;  ///< It may wait so long for its calls.
    bool may_begin = true;                                ///< If it is waiting to start.
    bool may_do_routine = true;                           ///< If it is settled, and there is no news of it.
  };

  JobDriver(rpc::JobIdentity identity, Environment& env, ClusterState& state)
      : identity_(std::move(identity)), env_(env), state_(state) {}
  JobDriver(const JobDriver&) = delete;
  ~JobDriver();

  /// Never throws: a failure is logged, and holds up only this job, for a second. It adds its own
  /// reservations to those of the jobs `ahead`.
  void run(const Turn& turn, Reservations& ahead);

  /// No pod is created while there is such a refusal of something that must exist before the pods do.
  void hold_for(std::optional<Refusal> refusal) { hold_ = std::move(refusal); }

  /// Before its destruction, which would wait for its calls: the task does that instead.
  std::unique_ptr<Task> abandon_calls();

  bool is_creating() const { return pending_ && !pending_->pods.create.empty(); }
  /// Whether it began to in the last `run`.
  bool has_begun_creating() const { return has_begun_creating_; }
  /// Whether it waits only to try again after the API server's refusal.
  bool was_refused() const { return refusal_.has_value(); }
  bool has_fresh_call() const { return call_ && call_->is_fresh(env_); }
  /// Whether it may be about to take or keep nodes. One that only asks again for what it lacks is not.
  bool is_deciding() const { return has_fresh_call() && !is_polling_; }
  /// Whether its agents have news, or it is recovering and has the nodes for that.
  bool is_urgent();

 private:
  const Job& job() const { return *state_.find_job(identity_.uid); }
  bool is_due(const Turn& turn, const Reservations& ahead);
  /// Makes a decision, or begins a call for what that needs.
  void decide(Time now, const Reservations& ahead);
  /// Concludes calls, which may begin others. Returns whether none is left.
  bool follow_calls(const Turn& turn);
  template <typename Work, typename Then>
  void call(Work work, Then then) {
    call_ = std::make_unique<Call>(env_, std::move(work), std::move(then));
  }
  /// `keep` gets what `work` finds for a copy of the job, and then the decision is made.
  template <typename Work, typename Keep>
  void look_up(Work work, Keep keep);

  // These return whether the decision can go on.
  bool ensure_members_seen();
  bool ensure_volume(Time now);
  bool ensure_claims(Time now);
  bool ensure_plan(Time now, const Reservations& ahead);

  void create_reader();
  void end_preflight(bool has_reader);

  Observation observe(Time now, const Reservations& ahead) const;
  void carry_out(Decision decision, Time now);
  /// Calls `then` unless the write fails.
  void write_status(const JobStatus& status, std::function<void()> then);
  void act_on_pending();
  /// How long a pending job needs no decision, unless there is news.
  Seconds rest_of_pending() const;
  void finish_pod_writes();
  Decision take_pending();
  /// What comes after the writes of pods.
  void finish(const Decision& decision);
  void direct_agents(const Decision& decision);
  void emit(const Event& event);
  void send_events();

  rpc::JobIdentity identity_;
  Environment& env_;
  ClusterState& state_;

  std::optional<Decision> pending_;  // until its pods are written, whose nodes are booked meanwhile
  std::unique_ptr<Call> call_;
  std::unique_ptr<PodWriter> writer_;
  DryRun dry_run_{env_};
  std::string dry_run_refusal_;
  std::vector<Json> unsent_events_;
  std::unique_ptr<Task> sending_events_;

  bool has_begun_creating_ = false;
  bool has_looked_up_ = false;
  bool is_polling_ = false;
  Time decided_at_;
  bool has_seen_members_ = false;
  bool has_agents_news_ = false;
  bool is_settled_ = false;
  bool has_decided_ = false;
  bool lacks_nodes_ = false;
  size_t ahead_digest_ = 0;  // at its last decision
  std::chrono::steady_clock::time_point rests_until_;
  Time paused_until_;
  VolumeAccess volume_ = VolumeAccess::kUnknown;
  Time volume_looked_up_;
  std::optional<ModelReader> reader_;
  Time reader_looked_up_;
  std::optional<Refusal> refusal_;
  std::optional<Refusal> hold_;
  std::map<std::string, NodeBackoff> backoffs_;
  std::chrono::steady_clock::time_point next_key_check_;
  std::chrono::steady_clock::time_point next_hostfile_check_;
  std::string published_hostfile_;
  Reservations reservations_;
  Time requests_from_ = Time::max();  // the greatest while it lacks no node
  int request_pauses_ = 0;
  Time requests_paused_until_;
  Time claims_looked_up_;
};

}  // namespace deepscale::op
