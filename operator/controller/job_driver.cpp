#include "operator/controller/job_driver.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "operator/controller/job_calls.h"
#include "operator/controller/resources.h"
#include "operator/policy/attempt.h"
#include "operator/policy/claims.h"
#include "operator/policy/fencing.h"
#include "operator/policy/preflight.h"
#include "operator/policy/reconcile.h"
#include "operator/resources/only_fields.h"

namespace deepscale::op {
namespace {

constexpr Seconds kPauseAfterError{1};
constexpr Seconds kReaderPoll{0.4};
// Between the decisions for a settled job of which there is no news.
constexpr std::chrono::milliseconds kRest{900};
constexpr std::chrono::seconds kLongestDelay{5};  // of such a decision, while many calls are under way
// The same for a job that waits for nodes, whose decision looks at them all: for each job and node there is.
constexpr std::chrono::microseconds kRestOfWaiting{40};
constexpr std::chrono::seconds kLongestRest{120};

// By then a dry run has been answered, and a node that was only being vacated is free.
constexpr Seconds kRequestAfter{2};
constexpr Seconds kAfterRefusal{30};
// Longer than an autoscaler takes to remove an idle node. It doubles each time, up to eight hours.
constexpr Seconds kPauseInRequests{900};

// After a write of a pod has met a conflict, which only time or the watch resolves.
constexpr Seconds kPauseAfterConflict{0.2};

// The operator may not watch Secrets or ConfigMaps, so it looks in turn whether a job's are still there. With
// many jobs it looks less often, and so makes at most five such calls a second for their hostfiles.
constexpr std::chrono::milliseconds kBetweenChecks{5000};
constexpr std::chrono::milliseconds kBetweenChecksPerJob{200};

/// One that lacks nodes is not, since it must get those that are freed before the jobs behind it do.
bool is_settled(const Decision& decision, const JobSpec& spec) {
  const JobStatus& status = decision.status;
  const bool is_whole =
      status.phase == Phase::kRunning && status.nodes + status.spares >= spec.nodes + spec.spare_nodes;
  return (is_whole || status.phase == Phase::kSuspended || status.is_finished()) &&
         !decision.agents.asks_all && decision.pods.empty();
}

/// Stands for a pod's UID while it has none.
std::string booking_of(const std::string& job_uid, const NewPod& pod) { return job_uid + " " + pod.node; }

std::string version_of(const Job& job) { return text_at(job.object, "metadata.resourceVersion"); }

}  // namespace

JobDriver::~JobDriver() {
  env_.forget(identity_.uid);
  if (pending_) take_pending();
}

std::unique_ptr<Task> JobDriver::abandon_calls() {
  const auto calls = std::make_shared<std::optional<
      std::tuple<std::unique_ptr<Call>, std::unique_ptr<PodWriter>, DryRun, std::unique_ptr<Task>>>>(
      std::in_place, std::move(call_), std::move(writer_), std::move(dry_run_), std::move(sending_events_));
  return env_.start([calls](const std::stop_token&) { calls->reset(); }, false);
}

void JobDriver::run(const Turn& turn, Reservations& ahead) {
  has_begun_creating_ = false;
  try {
    if (follow_calls({turn.now}) && is_due(turn, ahead)) {
      do {
        has_looked_up_ = false;
        decide(turn.now, ahead);
      } while (follow_calls(turn) && has_looked_up_ && env_.steady_now() <= turn.patient_until);
    }
    send_events();
  } catch (const std::exception& error) {
    if (pending_) take_pending();
    // After a conflict the watch brings the newer job, and the decision is made afresh.
    const auto* refused = dynamic_cast<const kube::ApiError*>(&error);
    if (refused == nullptr || !refused->conflict()) {
      spdlog::warn("{}/{}: {}", job().ns, job().name, error.what());
      paused_until_ = turn.now + kPauseAfterError;
    }
  }
  ahead.add(reservations_);
}

bool JobDriver::follow_calls(const Turn& turn) {
  while (call_ || writer_) {
    const auto patience = std::chrono::floor<std::chrono::milliseconds>(
        std::max(turn.patient_until - env_.steady_now(), std::chrono::steady_clock::duration()));
    if (!(call_ ? call_->ends_within(patience) : writer_->ends_within(patience))) return false;
    call_ ? std::exchange(call_, nullptr)->conclude() : finish_pod_writes();
  }
  return true;
}

bool JobDriver::is_urgent() {
  has_agents_news_ = env_.take_news(identity_.uid) || has_agents_news_;
  return has_agents_news_ || (job().status.phase == Phase::kRecovering && !lacks_nodes_);
}

bool JobDriver::is_due(const Turn& turn, const Reservations& ahead) {
  const Phase phase = job().status.phase;
  const bool is_waiting = phase == Phase::kNew || phase == Phase::kPending;
  // One that has just been refused creates nothing, and has to say why.
  const bool would_begin = is_waiting && !(refusal_ && refusal_->is_fresh(turn.now));
  if (turn.now < paused_until_ || (would_begin && !turn.may_begin)) return false;
  has_agents_news_ = env_.take_news(identity_.uid) || has_agents_news_;
  const bool has_changed = state_.take_news(identity_.uid);
  const bool has_queue_moved = std::exchange(ahead_digest_, ahead.digest) != ahead.digest;
  const std::string& refusal = dry_run_.refusal();
  const bool has_answer = std::exchange(dry_run_refusal_, refusal) != refusal;
  if (std::exchange(has_agents_news_, false) || has_changed || has_answer || (is_waiting && has_queue_moved))
    rests_until_ = {};
  return env_.steady_now() >=
         rests_until_ + (is_settled_ && !turn.may_do_routine ? kLongestDelay : std::chrono::seconds());
}

void JobDriver::decide(Time now, const Reservations& ahead) {
  rests_until_ = {};
  is_polling_ = false;
  decided_at_ = now;
  if (!ensure_members_seen() || !ensure_volume(now) || !ensure_claims(now) || !ensure_plan(now, ahead))
    return;
  Observation seen = observe(now, ahead);
  if (hold_) seen.refusal = hold_;
  carry_out(reconcile(seen), now);
}

template <typename Work, typename Keep>
void JobDriver::look_up(Work work, Keep keep) {
  call([&env = env_, copy = job(), work = std::move(work)] { return work(env, copy); },
       [this, keep = std::move(keep)](auto&& found) {
         has_looked_up_ = true;
         keep(std::forward<decltype(found)>(found));
       });
}

// A standby's watches may have fallen behind what its predecessor did, and pods would then seem lost.
bool JobDriver::ensure_members_seen() {
  if (has_seen_members_) return true;
  const std::vector<Pod> pods = state_.pods_of(job());
  const std::vector<const Pod*> members = pods_by_rank(job(), pods);
  std::set<std::string> unseen;
  for (const Pod* pod : members) {
    if (pod != nullptr && !state_.nodes().contains(pod->node)) unseen.insert(pod->node);
  }
  has_seen_members_ =
      job().status.members.empty() || (unseen.empty() && members_hash(members) == job().status.members);
  if (has_seen_members_) return true;
  look_up([unseen](Environment& env, const Job& copy) { return has_whole_attempt(env, copy, unseen); },
          [this](bool is_whole) {
            has_looked_up_ = has_seen_members_ = !is_whole;
            if (is_whole) paused_until_ = env_.now() + kPauseAfterError;
          });
  return false;
}

bool JobDriver::ensure_volume(Time now) {
  const Phase phase = job().status.phase;
  if ((phase != Phase::kNew && phase != Phase::kPending) || job().pod_template.output_claim.empty() ||
      now - volume_looked_up_ < Seconds(volume_ == VolumeAccess::kMissing ? 0.5 : 30))
    return true;
  is_polling_ = volume_ == VolumeAccess::kMissing;
  look_up(look_up_volume, [this](VolumeAccess access) {
    volume_ = access;
    volume_looked_up_ = env_.now();
  });
  return false;
}

bool JobDriver::ensure_claims(Time now) {
  if (!must_count_claims(job())) return true;
  if (job().status.phase == Phase::kNew && !state_.output_conflict(job()).empty())
    return true;  // which ends it
  if (now - claims_looked_up_ < Seconds(2)) return false;
  is_polling_ = std::exchange(claims_looked_up_, now) != Time();
  look_up([now, pods = state_.pods_of(job())](
              Environment& env, const Job& copy) { return look_up_claims(env, copy, pods, now); },
          [this, version = version_of(job())](const Decision& decision) {
            if (version != version_of(job())) return;
            write_status(decision.status, [this, events = decision.events] {
              for (const Event& event : events) emit(event);
            });
          });
  return false;
}

bool JobDriver::ensure_plan(Time now, const Reservations& ahead) {
  if (!needs_plan(job(), state_.nodes())) return true;
  Observation seen = observe(now, ahead);
  if (!seen.output_conflict.empty()) return true;  // which ends it
  if (awaits_model(job()) && now - reader_looked_up_ >= kReaderPoll) {
    is_polling_ = true;
    look_up(look_up_reader, [this](std::optional<ModelReader> reader) {
      reader_ = std::move(reader);
      reader_looked_up_ = env_.now();
    });
    return false;
  }
  if (awaits_model(job())) seen.reader = reader_;
  const Decision decision = preflight(seen);
  write_status(decision.status, [this, decision, has_reader = seen.reader.has_value()] {
    for (const Event& event : decision.events) emit(event);
    decision.objects.create_reader ? create_reader() : end_preflight(has_reader);
  });
  return !call_ && std::exchange(has_looked_up_, false);
}

void JobDriver::create_reader() {
  const auto create = [&env = env_, ns = job().ns, pod = reader_object(job())]() -> std::optional<Refusal> {
    try {
      create_once(env, kPods, ns, pod);
      return std::nullopt;
    } catch (const kube::ApiError& error) {
      if (error.code() == 0) throw;
      return refusal_for(error, env.now());
    }
  };
  call(create, [this](std::optional<Refusal> refusal) {
    if (!refusal) reader_looked_up_ = {};
    if (refusal) refusal_ = std::move(refusal);
  });
}

void JobDriver::end_preflight(bool has_reader) {
  if (!job().is_planned && !job().status.is_finished()) return;
  refusal_.reset();
  has_looked_up_ = true;
  if (!has_reader) return;
  call([&env = env_, ns = job().ns,
        name = reader_name(job())] { env.remove(kPods, ns, name, {.grace_seconds = 1}); },
       [] {});
}

Observation JobDriver::observe(Time now, const Reservations& ahead) const {
  const Phase phase = job().status.phase;
  return {.now = now,
          .job = job(),
          .nodes = state_.nodes(),
          .pods = state_.pods_of(job()),
          .contacts = env_.contacts(identity_.uid),
          .output_volume = volume_,
          .output_conflict = phase == Phase::kNew ? state_.output_conflict(job()) : "",
          .refusal = refusal_,
          .backoffs = backoffs_,
          .ahead = ahead,
          .dry_run_refusal = dry_run_refusal_,
          .requests = state_.pods_of(job().ns, job().name + kRequestSuffix),
          // Requests use up a quota that the namespace's other jobs may need.
          .may_request_nodes = now >= std::max({requests_from_, requests_paused_until_,
                                                state_.last_refusal(job().ns) + kAfterRefusal})};
}

void JobDriver::carry_out(Decision decision, Time now) {
  reservations_ = decision.nodes.reservations;
  // It now waits for something else, such as room, and so has its place in the queue again.
  if (refusal_ && !refusal_->is_fresh(now) && decision.pods.create.empty()) refusal_.reset();
  requests_from_ = decision.nodes.lacking == 0 ? Time::max() : std::min(requests_from_, now + kRequestAfter);
  if (decision.nodes.lacking == 0) request_pauses_ = 0;
  if (decision.nodes.pauses_requests)
    requests_paused_until_ = now + kPauseInRequests * (1 << std::min(request_pauses_++, 5));
  if (decision.objects.suspend_job) {
    const Json patch = {{"metadata", {{"uid", job().uid}}}, {"spec", {{"suspend", true}}}};
    call([&env = env_, ns = job().ns, name = job().name, patch] { env.merge_patch(kJobs, ns, name, patch); },
         [this] { paused_until_ = env_.now() + kPauseAfterConflict; });  // until the watch shows it
    return;
  }
  if (decision.nodes.dry_run) dry_run_.ask(job(), *decision.nodes.dry_run, now);
  lacks_nodes_ = decision.nodes.lacking > 0;
  has_begun_creating_ = !decision.pods.create.empty();
  for (const NewPod& pod : decision.pods.create) {
    if (!pod.node.empty())
      state_.set_occupant(booking_of(identity_.uid, pod), {pod.node, job().pod_template.requests, true});
  }
  write_status(pending_.emplace(std::move(decision)).status, [this] { act_on_pending(); });
}

void JobDriver::write_status(const JobStatus& status, std::function<void()> then) {
  if (status == job().status) return then();
  const Json wanted = to_json(status);
  if (wanted == to_json(job().status)) return then();                           // it rounds times
  Json object = only_fields(job().object, {"apiVersion", "kind", "metadata"});  // the server keeps its spec
  object["status"] = wanted;
  const JobStatus& before = job().status;  // these three shape the spec
  const bool keeps_spec = status.plan == before.plan && status.claims == before.claims &&
                          status.default_queue == before.default_queue;
  call([&env = env_, ns = job().ns,
        object = std::move(object)] { return env.replace_status(kJobs, ns, object); },
       [this, wanted, keeps_spec, version = version_of(job()), then = std::move(then)](Json written) {
         // Otherwise the watch has been quicker, and may have brought a later version too.
         if (version == version_of(job())) {
           keeps_spec ? state_.set_written_status(identity_.uid, std::move(written), parse_status(wanted))
                      : state_.set_written_job(read_job(std::move(written), job().defaults));
         }
         then();
       });
}

void JobDriver::act_on_pending() {
  const Decision& decision = pending_.value();
  direct_agents(decision);
  for (const auto& [node, backoff] : decision.nodes.backoffs) backoffs_[node] = backoff;
  for (const Event& event : decision.events) emit(event);
  is_settled_ = is_settled(decision, job().spec);
  if (is_settled_) rests_until_ = env_.steady_now() + kRest;
  if (!decision.pods.empty()) {
    writer_ = std::make_unique<PodWriter>(env_, job(), identity_.key, decision.pods);
    return;
  }
  if (decision.status.phase == Phase::kPending)
    rests_until_ = env_.steady_now() + std::chrono::ceil<std::chrono::microseconds>(rest_of_pending());
  finish(take_pending());
}

Seconds JobDriver::rest_of_pending() const {
  const bool only_waits = lacks_nodes_ && !refusal_ && !hold_ && job().status.bans.empty();
  Seconds rest =
      std::min<Seconds>(static_cast<int64_t>(state_.job_count() * state_.nodes().size()) * kRestOfWaiting,
                        only_waits ? Seconds(kLongestRest) : Seconds(kRest));
  std::vector<Time> timers = {requests_from_, requests_paused_until_,
                              state_.last_refusal(job().ns) + kAfterRefusal};
  for (const auto& [node, backoff] : backoffs_) timers.push_back(backoff.until);
  for (const Time timer : timers) {
    if (timer > decided_at_) rest = std::min<Seconds>(rest, timer - env_.now());
  }
  return rest;
}

void JobDriver::finish_pod_writes() {
  const Time now = env_.now();
  PodWrites done = std::exchange(writer_, nullptr)->take_result();
  const Decision decision = take_pending();
  for (const PodDeletion& deletion : done.removed)
    state_.assume_deleted(job(), deletion.uid, deletion.may_save ? Time::max() : now);
  for (Pod& pod : done.created) state_.assume_created(std::move(pod), now);
  for (const RankLabel& label : done.ranked) state_.assume_ranked(job(), label);
  if (!decision.pods.create.empty()) refusal_ = done.refusal;
  if (done.refusal) state_.note_refusal(job().ns, now);
  if (!done.request_refusal.empty()) {
    requests_paused_until_ = now + Seconds(60);
    emit({reasons::kPodRefused, "cannot ask an autoscaler for nodes: " + done.request_refusal});
  }
  if (!decision.pods.create.empty() && !done.created.empty() && !done.refusal) dry_run_.forget();
  if (done.met_existing_pod) paused_until_ = now + kPauseAfterError;  // the watch has yet to show it
  if (done.failure) {
    paused_until_ = std::max(paused_until_, now + kPauseAfterConflict);
    std::rethrow_exception(done.failure);
  }
  env_.wake();
  if (env_.may_act()) finish(decision);
}

Decision JobDriver::take_pending() {
  Decision decision = std::exchange(pending_, std::nullopt).value();
  for (const NewPod& pod : decision.pods.create) state_.remove_occupant(booking_of(identity_.uid, pod));
  return decision;
}

void JobDriver::finish(const Decision& decision) {
  const auto now = env_.steady_now();
  std::string hostfile;
  if (decision.agents.directive.kind == Directive::Kind::kRun)
    hostfile = hostfile_text(decision.agents.directive.hosts, job().spec.slots_per_node);
  const auto between_checks =
      std::max(kBetweenChecks, static_cast<int>(state_.job_count()) * kBetweenChecksPerJob);
  if (!std::exchange(has_decided_, true) && !hostfile.empty()) {
    // A predecessor has probably published it, and a new leader has more urgent calls than to look at all.
    published_hostfile_ = hostfile;
    next_hostfile_check_ = now + between_checks * (std::hash<std::string>()(identity_.uid) % 100) / 100;
  }
  const bool is_new = hostfile != published_hostfile_;
  if (!is_new && now < next_hostfile_check_) hostfile.clear();
  if (!hostfile.empty()) next_hostfile_check_ = now + between_checks;
  const std::set<std::string> keys =
      now < next_key_check_ ? std::set<std::string>() : decision.objects.restore_keys;
  if (!keys.empty()) next_key_check_ = now + kBetweenChecks;
  const bool deletes = decision.objects.delete_job;
  if (hostfile.empty() && keys.empty() && !deletes) return;
  call(
      [=, &env = env_, copy = job(), key = identity_.key] {
        std::vector<Event> events = restore_keys(env, copy, keys, key);
        if (auto event = hostfile.empty() ? std::nullopt : publish_hostfile(env, copy, hostfile, is_new))
          events.push_back(std::move(*event));
        if (deletes) env.remove(kJobs, copy.ns, copy.name, {.uid = copy.uid});
        return events;
      },
      [this, hostfile](const std::vector<Event>& events) {
        if (!hostfile.empty()) published_hostfile_ = hostfile;
        for (const Event& event : events) emit(event);
      });
}

void JobDriver::direct_agents(const Decision& decision) {
  // The agent of a recovering job's only pod may yet ask whether it was given up.
  if (decision.agents.endpoints.empty() && decision.agents.predecessors.empty() &&
      decision.status.phase != Phase::kRecovering) {
    env_.forget(identity_.uid);
  } else {
    env_.direct(identity_, decision.agents, halt_after(job().spec));
  }
}

void JobDriver::emit(const Event& event) {
  spdlog::info("{}/{}: {}: {}", job().ns, job().name, event.reason.name, event.message);
  unsent_events_.push_back(event_object(job(), event, env_.now()));
}

// Beside its other calls, since nothing depends on them.
void JobDriver::send_events() {
  if (sending_events_ && sending_events_->ends_within({})) sending_events_.reset();
  if (sending_events_ || unsent_events_.empty()) return;
  const auto send = [&env = env_, ns = job().ns, name = job().name,
                     events = std::exchange(unsent_events_, {})](const std::stop_token&) {
    for (const Json& event : events) {
      try {
        env.create(kEvents, ns, event);
      } catch (const std::exception& error) {
        spdlog::warn("{}/{}: an Event is lost: {}", ns, name, error.what());
      }
    }
  };
  sending_events_ = env_.start(send, true);
}

}  // namespace deepscale::op
