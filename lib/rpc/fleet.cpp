#include "lib/rpc/fleet.h"

#include <algorithm>

namespace deepscale::rpc {
namespace {

constexpr std::chrono::milliseconds kRetryAfter{100};
constexpr size_t kAskedInTurn = 2;  // besides the first agent
// Of more jobs than these, each has its first agent asked, or the others in turn, only in some rounds. The
// agents' reports wait for neither.
constexpr size_t kFirstAgentsInARound = 64;
constexpr size_t kTurnsInARound = 10;
constexpr size_t kMostRoundsToTheFirstAgent = 3;  // only its silence shows a job that has lost all its nodes
// Well below the usual limit of 1,024 descriptors.
constexpr size_t kMostOpenCalls = 512;
constexpr size_t kMostOpenCallsOfAJob = 128;
// A call that seems to have taken longer than this was held up here, and says nothing of the agent.
constexpr std::chrono::seconds kLongestCall{7};
// Reports are addressed to whichever operator is running, not to a pod.
constexpr const char* kOperatorUid = "operator";

}  // namespace

Fleet::Fleet(Options options)
    : options_(std::move(options)),
      listener_(
          {options_.address, options_.port, kOperatorUid},
          [this](const std::string& job_uid) -> std::optional<std::string> {
            const std::scoped_lock lock(mutex_);
            const auto job = jobs_.find(job_uid);
            return job == jobs_.end() ? std::nullopt : std::optional(job->second.identity.key);
          },
          [this](const std::string& job_uid, const Json& request) {
            return Json(take_report(job_uid, request));
          }),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Receipt Fleet::take_report(const std::string& job_uid, const Report& report) {
  const std::scoped_lock lock(mutex_);
  if (Agent* agent = find(job_uid, report.pod_uid)) agent->wanted = true;
  wake_caller();
  const auto job = jobs_.find(job_uid);
  if (job == jobs_.end() || job->second.predecessors.contains(report.pod_uid)) return {};
  return {attempts_ended_by(*job->second.directive)};
}

std::shared_ptr<const std::string> Fleet::inquiry_with(Inquiry inquiry) const {
  inquiry.report_to = {options_.address, listener_.port(), kOperatorUid};
  return std::make_shared<const std::string>(to_text(inquiry));
}

void Fleet::set_directive(Job& job, const Directive& directive, std::optional<Seconds> halt_after) {
  job.directive = std::make_shared<const Directive>(directive);
  job.halt_after = halt_after;
  job.directing = inquiry_with({.directive = directive, .halt_after = halt_after});
  job.asking = inquiry_with({.halt_after = halt_after});
  job.changing = nullptr;
  const auto before =
      directive.kind == Directive::Kind::kRun ? std::exchange(job.last_run, job.directive) : nullptr;
  if (before && before->attempt < directive.attempt) {
    job.changing = inquiry_with({.halt_after = halt_after, .changes = changes_between(*before, directive)});
    job.changed_attempt = before->attempt;
    if (job.changing->size() >= job.directing->size()) job.changing = nullptr;
  }
  job.hosts.clear();
  for (const Endpoint& host : directive.hosts) job.hosts.insert(host.pod_uid);
  for (auto& [uid, agent] : job.agents) {
    agent.retry_at = {};
    agent.has_had_changes = false;
  }
  wake_caller();
}

void Fleet::direct(const JobIdentity& identity, std::vector<Endpoint> agents, const Directive& directive,
                   const FencingOptions& fencing) {
  const std::scoped_lock lock(mutex_);
  Job& job = jobs_[identity.uid];
  job.identity = identity;
  if (!job.directive || *job.directive != directive || job.halt_after != fencing.halt_after)
    set_directive(job, directive, fencing.halt_after);
  job.predecessors.clear();
  for (const Endpoint& predecessor : fencing.predecessors) {
    job.predecessors.insert(predecessor.pod_uid);
    agents.push_back(predecessor);
  }
  if (agents == job.order) return;
  job.order = std::move(agents);
  std::map<std::string, Agent> previous = std::exchange(job.agents, {});
  for (const Endpoint& endpoint : job.order) {
    if (auto known = previous.extract(endpoint.pod_uid)) job.agents.insert(std::move(known));
    job.agents[endpoint.pod_uid].endpoint = endpoint;
  }
  wake_caller();
}

void Fleet::ask_all(const std::string& job_uid) {
  const std::scoped_lock lock(mutex_);
  if (const auto job = jobs_.find(job_uid); job != jobs_.end()) job->second.asks_all = true;
}

void Fleet::forget(const std::string& job_uid) {
  const std::scoped_lock lock(mutex_);
  jobs_.erase(job_uid);
}

std::map<std::string, Contact> Fleet::contacts(const std::string& job_uid) const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Contact> contacts;
  const auto job = jobs_.find(job_uid);
  if (job == jobs_.end()) return contacts;
  const auto now = Clock::now();
  for (const auto& [uid, agent] : job->second.agents) {
    Contact& contact = contacts[uid];
    contact.status = agent.status;
    contact.since_asked = now - agent.asked;
    contact.since_state_changed = now - agent.state_changed;
    if (agent.stepped) contact.since_step = now - *agent.stepped;
    contact.silent_for = agent.silent_for;
    contact.answering_for = now - agent.answering_since;
    contact.call_error = agent.call_error;
  }
  return contacts;
}

bool Fleet::take_news(const std::string& job_uid) {
  const std::scoped_lock lock(mutex_);
  const auto job = jobs_.find(job_uid);
  return job != jobs_.end() && std::exchange(job->second.has_news, false);
}

bool Fleet::Job::must_direct(const Agent& agent) const {
  const std::string& pod_uid = agent.endpoint.pod_uid;
  if (predecessors.contains(pod_uid)) return false;
  if (!agent.status) return true;
  // A spare has no part in the attempt.
  return !has_followed(*agent.status, *directive) &&
         (directive->kind != Directive::Kind::kRun || hosts.contains(pod_uid));
}

void Fleet::wake_caller() {
  if (!std::exchange(dirty_, true)) dialer_.wake();
}

Fleet::Agent* Fleet::find(const std::string& job_uid, const std::string& pod_uid) {
  const auto job = jobs_.find(job_uid);
  if (job == jobs_.end()) return nullptr;
  const auto agent = job->second.agents.find(pod_uid);
  return agent == job->second.agents.end() ? nullptr : &agent->second;
}

void Fleet::run(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { dialer_.wake(); });
  Clock::time_point next_look;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const bool is_dirty = std::exchange(dirty_, false);
    if (const auto now = Clock::now(); is_dirty || now >= next_look) {
      for (auto& [uid, job] : jobs_) {
        if (is_dirty || !job.is_calm || now >= job.next_round) queue_due_calls(job, now);
      }
      next_look = now + kRetryAfter;
    }
    std::vector<Dialer::Call> calls = take_queued_calls();
    lock.unlock();
    for (Dialer::Call& call : calls) dialer_.start(std::move(call));
    dialer_.advance(next_look);
    for (const std::string& job_uid : std::exchange(untold_news_, {})) {
      if (options_.on_news) options_.on_news(job_uid);
    }
  }
}

void Fleet::begin_round(Job& job) const {
  const auto want = [&](size_t index) { job.agents.at(job.order[index].pod_uid).wanted = true; };
  // Only the agents of a running attempt watch each other. They come first; any others are spares.
  const bool asks_all = std::exchange(job.asks_all, false) || job.directive->kind != Directive::Kind::kRun;
  const size_t watched = asks_all ? 1 : std::clamp<size_t>(job.directive->hosts.size(), 1, job.order.size());
  // While one is silent, the others must tell whether steps go on.
  const bool is_urgent = asks_all || std::ranges::any_of(job.agents, [](const auto& each) {
                           return each.second.silent_since.has_value();
                         });
  const size_t round = job.rounds++;
  const auto rounds_for = [&](size_t in_a_round) {
    return is_urgent ? 1 : 1 + (jobs_.size() - 1) / in_a_round;
  };
  if (round % std::min(rounds_for(kFirstAgentsInARound), kMostRoundsToTheFirstAgent) == 0) {
    want(0);
    for (size_t i = watched; i < job.order.size(); ++i) want(i);
  }
  if (round % rounds_for(kTurnsInARound) != 0) return;
  for (size_t i = 0; i < std::min(kAskedInTurn, watched - 1); ++i) want(1 + job.turn++ % (watched - 1));
}

void Fleet::queue_due_calls(Job& job, Clock::time_point now) {
  if (now >= job.next_round && !job.order.empty()) {
    job.next_round = now + options_.round;
    begin_round(job);
  }
  job.is_calm = true;
  for (auto& [uid, agent] : job.agents) {
    if (agent.busy || agent.dismissed) continue;
    const bool unsettled = !agent.status || agent.silent_since || job.must_direct(agent);
    agent.busy = agent.wanted || (unsettled && now >= agent.retry_at);
    if (agent.busy) job.queued.push_back(uid);
    if (unsettled) job.is_calm = false;
  }
  if (!job.queued.empty()) has_queued_calls_ = true;
}

/// Each job that has calls to make gets an equal share, so that one with many silent agents delays no other.
std::vector<Dialer::Call> Fleet::take_queued_calls() {
  if (!std::exchange(has_queued_calls_, false)) return {};
  std::vector<Job*> waiting;
  for (auto& [uid, job] : jobs_) {
    if (!job.queued.empty()) waiting.push_back(&job);
  }
  size_t open = 0;
  for (const auto& [uid, count] : open_calls_) open += count;
  std::vector<Dialer::Call> calls;
  for (Job* job : waiting) {
    const size_t share = std::clamp<size_t>(kMostOpenCalls / (waiting.size() + 1), 1, kMostOpenCallsOfAJob);
    size_t& own = open_calls_[job->identity.uid];
    for (; !job->queued.empty() && own < share && open < kMostOpenCalls; job->queued.pop_front()) {
      const auto agent = job->agents.find(job->queued.front());
      if (agent == job->agents.end()) continue;
      calls.push_back(call_to(*job, agent->second));
      ++own;
      ++open;
    }
    if (own == 0) open_calls_.erase(job->identity.uid);
    if (!job->queued.empty()) has_queued_calls_ = true;
  }
  return calls;
}

Dialer::Call Fleet::call_to(const Job& job, Agent& agent) {
  agent.wanted = false;
  // An agent that does not follow the changes gets the whole with the next call.
  const bool directs = job.must_direct(agent);
  const bool changes = directs && job.changing && agent.status &&
                       agent.status->attempt == job.changed_attempt &&
                       !std::exchange(agent.has_had_changes, true);
  return {agent.endpoint, job.identity,
          changes   ? job.changing
          : directs ? job.directing
                    : job.asking,
          agent.challenge,
          [this, sent = Sent{job.identity.uid, agent.endpoint.pod_uid, job.directive, Clock::now()}](
              const Dialer::Outcome& outcome) { end_call(sent, outcome); }};
}

void Fleet::end_call(const Sent& sent, const Dialer::Outcome& outcome) {
  const std::optional<AgentStatus> answer = status_in(outcome.answer);
  if (--open_calls_.at(sent.job_uid) == 0) open_calls_.erase(sent.job_uid);
  const std::scoped_lock lock(mutex_);
  Agent* agent = find(sent.job_uid, sent.pod_uid);
  if (agent == nullptr) return;
  Job& job = jobs_.at(sent.job_uid);
  agent->challenge = outcome.challenge;
  agent->call_error = outcome.call_error;
  agent->dismissed = answer && sent.directive->kind == Directive::Kind::kExit;
  agent->busy = false;
  job.is_calm = false;
  const bool is_outdated = sent.directive != job.directive;
  agent->retry_at = is_outdated ? Clock::now() : Clock::now() + kRetryAfter;
  dirty_ = dirty_ || is_outdated || agent->wanted;
  if (!record(job, *agent, answer, sent.began)) return;
  job.has_news = true;
  untold_news_.insert(sent.job_uid);
}

bool Fleet::record(Job& job, Agent& agent, const std::optional<AgentStatus>& answer,
                   Clock::time_point began) {
  const auto now = Clock::now();
  const auto ask_everyone = [&] {
    for (auto& [uid, other] : job.agents) other.wanted = true;
    dirty_ = true;
  };
  if (!answer) {
    if (!agent.silent_since && agent.status) ask_everyone();
    if (!agent.silent_since) agent.silent_since = began;
    if (now - began > kLongestCall) agent.silent_since = now - kRetryAfter;
    agent.silent_for = now - *agent.silent_since;
    return true;
  }

  const std::optional<AgentStatus> before = std::exchange(agent.status, answer);
  const bool was_silent = std::exchange(agent.silent_since, std::nullopt).has_value();
  const bool state_changed = !before || before->state != answer->state || before->attempt != answer->attempt;
  const bool stepped = before && answer->progress.step > 0 && answer->progress.step != before->progress.step;
  agent.silent_for = {};
  agent.asked = began;
  if (state_changed) agent.state_changed = now;
  if (was_silent || !before) agent.answering_since = now;
  // The answer may come a round after the step.
  if (stepped)
    agent.stepped = now - std::chrono::duration_cast<Clock::duration>(
                              std::clamp<Seconds>(answer->quiet_for, {}, std::chrono::hours(1)));
  if (answer->state == AgentStatus::State::kFailed && answer->attempt > job.swept_attempt) {
    job.swept_attempt = answer->attempt;
    ask_everyone();
  }
  const bool in_trouble = job.swept_attempt == job.directive->attempt;
  return was_silent || state_changed || in_trouble || before->failure != answer->failure ||
         before->terminating != answer->terminating || (stepped && before->progress.step == 0);
}

}  // namespace deepscale::rpc
