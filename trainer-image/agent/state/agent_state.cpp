#include "trainer-image/agent/state/agent_state.h"

#include <algorithm>

namespace deepscale::agent {

using State = AgentStatus::State;

AgentStatus AgentState::take(const rpc::Inquiry& inquiry) {
  const std::scoped_lock lock(mutex_);
  if (inquiry.report_to) {
    view_.report_to = inquiry.report_to;
    view_.isolation.halt_after = inquiry.halt_after;
    confirm();
  }
  if (inquiry.directive) follow(*inquiry.directive);
  if (last_assignment_ && !inquiry.changes.is_null()) {
    if (const auto directive = with_changes(*last_assignment_, inquiry.changes)) follow(*directive);
  }
  return current().status;
}

AgentState::View AgentState::current() const {
  View view = view_;
  view.status.quiet_for = Clock::now() - active_;
  view.isolation.unconfirmed_for = Clock::now() - confirmed_;
  return view;
}

void AgentState::follow(const Directive& directive) {
  AgentStatus& status = view_.status;
  if (view_.exit_code || has_followed(status, directive)) return;
  if (directive.kind == Directive::Kind::kRun) {
    if (std::ranges::count(directive.hosts, pod_uid_, &Endpoint::pod_uid) != 1) return;
    view_.assignment = last_assignment_ = std::make_shared<const Directive>(directive);
    status.partner =
        directive.hosts.size() == 1 && directive.partner_of(0) ? directive.partner_of(0)->pod_uid : "";
    if (status.attempt == directive.attempt) return;  // only its partner is new
    status = {.state = State::kRunning,
              .attempt = directive.attempt,
              .unkillable = status.unkillable,
              .partner = status.partner};
    active_ = Clock::now();
    first_step_.reset();
    view_.isolation.expects_next = false;
    view_.halted_because.clear();
    return;
  }
  if (directive.kind == Directive::Kind::kSave) {
    status.saving = true;
    return;
  }
  view_.assignment = nullptr;
  if (status.state == State::kRunning) status.state = State::kIdle;
  if (directive.kind == Directive::Kind::kExit) view_.exit_code = directive.exit_code;
}

AgentState::View AgentState::view() const {
  const std::scoped_lock lock(mutex_);
  return current();
}

AgentState::View AgentState::await_news(int64_t seen, std::chrono::milliseconds timeout,
                                        const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  announced_.wait_for(lock, stop, timeout, [&] { return view_.news > seen; });
  return current();
}

void AgentState::set_terminating() {
  const std::scoped_lock lock(mutex_);
  view_.status.terminating = true;
  announce();
}

void AgentState::note_next(int attempt, const std::optional<AgentStatus>& next) {
  const std::scoped_lock lock(mutex_);
  if (!is_current(attempt)) return;
  AgentStatus& status = view_.status;
  if (std::exchange(status.hears_next, next.has_value()) && !next) announce();
  if (!next) return;
  confirm();
  if (next->attempt < attempt) return;
  if (next->attempt > attempt || next->state == State::kIdle) {
    if (view_.isolation.halt_after) give_up("another node has left this attempt");
    return;
  }
  view_.isolation.expects_next = next->state != State::kSucceeded && !next->is_stopping();
  if (next->state != State::kSucceeded) return;
  const int others = static_cast<int>(view_.assignment->hosts.size()) - 1;
  const int finished = 1 + std::min(next->finished_after, others - 1);
  // Ranks that wait in silence for the others to end do not hang.
  if (status.finished_after == 0 && status.state == State::kRunning) active_ = Clock::now();
  status.finished_after = std::max(status.finished_after, finished);
}

void AgentState::note_probe(int attempt, bool is_confirmed) {
  const std::scoped_lock lock(mutex_);
  if (!is_current(attempt)) return;
  ++view_.isolation.failed_probes;
  if (is_confirmed) confirm();
}

void AgentState::halt(int attempt, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (is_current(attempt)) give_up(reason);
}

void AgentState::give_up(const std::string& reason) {
  if (view_.status.state != State::kRunning) return;
  follow({Directive::Kind::kHalt, view_.status.attempt});
  view_.halted_because = reason;
  announce();
  on_halt_();
}

void AgentState::confirm() {
  confirmed_ = Clock::now();
  view_.isolation.failed_probes = 0;
}

void AgentState::set_unkillable() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(view_.status.unkillable, true)) announce();
}

void AgentState::set_findings(int attempt, const std::string& stuck,
                              const std::map<std::string, Seconds>& unheard) {
  const std::scoped_lock lock(mutex_);
  if (!is_current(attempt)) return;
  if (!unheard.empty() || !view_.status.unheard.empty()) announce();
  view_.status.stuck = stuck;
  view_.status.unheard = unheard;
}

void AgentState::note_output(int attempt) {
  const std::scoped_lock lock(mutex_);
  if (is_current(attempt)) active_ = Clock::now();
}

void AgentState::set_uses_sockets(int attempt) {
  const std::scoped_lock lock(mutex_);
  if (is_current(attempt) && !std::exchange(view_.status.uses_sockets, true)) announce();
}

void AgentState::set_progress(int attempt, const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  if (!is_current(attempt)) return;
  if (view_.status.progress.step == 0 && view_.assignment->hosts.front().pod_uid == pod_uid_) announce();
  Progress& shown = view_.status.progress;
  const Progress before = std::exchange(shown, progress);
  if (progress.step == before.step) {
    shown.step_seconds = std::max(progress.step_seconds, before.step_seconds);
    return;
  }
  active_ = Clock::now();
  if (!first_step_) first_step_ = {active_, progress.step};
  if (const auto [since, first] = *first_step_; progress.step_seconds == 0 && progress.step > first) {
    shown.step_seconds = Seconds(active_ - since).count();
  }
}

void AgentState::set_failed(int attempt, const RankExit& exit) {
  const std::scoped_lock lock(mutex_);
  AgentStatus& status = view_.status;
  if (!is_current(attempt) || (status.failure && blame(*status.failure) >= blame(exit))) return;
  status.state = State::kFailed;
  status.failure = exit;
  announce();
}

bool AgentState::set_succeeded(int attempt, bool ran_to_the_end) {
  const std::scoped_lock lock(mutex_);
  AgentStatus& status = view_.status;
  if (!is_current(attempt) || status.state != State::kRunning) return false;
  // A program that was told to stop may well exit with 0.
  const bool has_stopped = status.is_stopping() && !ran_to_the_end;
  status.state = has_stopped ? State::kFailed : State::kSucceeded;
  if (has_stopped) status.failure = RankExit{.code = kExitStopped};
  announce();
  return status.state == State::kSucceeded;
}

void AgentState::announce() {
  ++view_.news;
  announced_.notify_all();
}

}  // namespace deepscale::agent
