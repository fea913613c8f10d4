#include "trainer-image/agent/ranks.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/formats/output/heartbeat.h"
#include "lib/process/table.h"
#include "trainer-image/agent/completion_markers.h"
#include "trainer-image/agent/ephemeral_output.h"
#include "trainer-image/agent/launch/nccl_log.h"
#include "trainer-image/agent/launch/python_modules.h"

namespace deepscale::agent {
namespace {

constexpr int kEventsDescriptor = 3;
constexpr int kCopiesDescriptor = 4;

}  // namespace

Ranks::Ranks(const Options& options, const Directive& assignment, AgentState& agent_state,
             LaunchInfoStore& store, Recorder& recorder, LeaseKeeper& lease, CopyKeeper& copies)
    : attempt_(assignment.attempt),
      node_{options, assignment, static_cast<int>(options.node_rank_among(assignment.hosts))},
      agent_state_(agent_state),
      store_(store),
      recorder_(recorder),
      lease_(lease),
      copies_(copies) {
  lease.acquire(node_);
  if (Mirror* mirror = recorder.mirror()) mirror->begin(attempt_, node_.node_rank);
}

Mirror* Ranks::mirror_of_results() const {
  return node_.options.work.is_own_program ? recorder_.mirror() : nullptr;
}

void Ranks::follow_mirror() {
  Mirror* mirror = mirror_of_results();
  if (mirror == nullptr || killed_) return;
  const bool is_awaited = is_starting_ || !unreported_.empty();
  if (mirror->take_activity() && is_awaited) agent_state_.note_output(attempt_);
  if (!mirror->error().empty() && (is_awaited || !all_ended())) fail_for_good(mirror->error());
}

void Ranks::follow_lease() {
  using State = LeaseStatus::State;
  if (killed_ || all_ended()) return;
  const LeaseStatus lease = lease_.status();
  if (lease.state == State::kDenied) return fail_for_good(lease.message);
  if (lease.state == State::kSuperseded) {
    // The built-in trainer finds out by itself, and can do no harm until then.
    if (is_starting_ || node_.options.work.is_own_program) agent_state_.halt(attempt_, lease.message);
    return;
  }
  if (std::exchange(lease_message_, lease.message) != lease.message && !lease.message.empty())
    say(recorder_, lease.message);
  if (!is_starting_ || launch_) return;
  if (const Mirror* mirror = mirror_of_results(); mirror != nullptr && !mirror->is_ready()) return;
  if (lease.state == State::kGranted) return prepare();
  if (!lease.message.empty()) agent_state_.note_output(attempt_);  // unlike a silent volume, this is no hang
}

void Ranks::fail_for_good(const std::string& message) {
  agent_state_.set_failed(
      attempt_, {.rank = node_.first_rank(), .code = kExitFatal, .message = recorder_.conceal(message)});
  kill();
}

void Ranks::prepare() {
  recorder_.begin(attempt_, node_.node_rank);
  try_to_start([&] {
    if (!has_finished_before(node_)) {
      launch_.emplace(node_, store_, recorder_);
      return;
    }
    say(recorder_, "the program has finished in an earlier attempt, and is not run again");
    is_starting_ = false;
    agent_state_.set_succeeded(attempt_);
  });
}

void Ranks::try_to_start(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    const bool is_fatal = dynamic_cast<const InputError*>(&error) != nullptr;
    agent_state_.set_failed(attempt_, {.rank = node_.first_rank(),
                                       .code = is_fatal ? kExitFatal : 1,
                                       .message = recorder_.conceal(error.what())});
    kill();
  }
}

void Ranks::start(std::vector<Command> commands) {
  is_starting_ = false;
  for (int number = node_.first_rank(); Command& command : commands) {
    LinePipe output;
    LinePipe events;
    const Descriptor to_output = output.take_writer();
    const Descriptor to_events = events.take_writer();
    command.descriptors = {{STDOUT_FILENO, to_output.get()}, {STDERR_FILENO, to_output.get()}};
    Descriptor to_copies;
    if (node_.options.work.launcher != Launcher::kNode) {  // whose workers would not inherit them
      command.descriptors[kEventsDescriptor] = to_events.get();
      command.environment[kEventsVariable] = std::to_string(kEventsDescriptor);
      to_copies = copies_.connect_rank(attempt_, number == node_.first_rank());
      command.descriptors[kCopiesDescriptor] = to_copies.get();
      command.environment[kCopiesVariable] = std::to_string(kCopiesDescriptor);
    }
    ranks_.push_back({number, std::move(output), std::move(events), Child(command),
                      Transcript(recorder_, formatted("rank {}", number), number)});
    ++number;
  }
}

bool Ranks::all_ended() const {
  return !is_starting_ &&
         std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.process.exit().has_value(); });
}

bool Ranks::outlive_kill() const {
  return killed_ && !is_cleared_away_ && std::chrono::steady_clock::now() - *killed_ > kKillPatience;
}

bool Ranks::includes(pid_t pid) const {
  return (launch_ && launch_->includes(pid)) || std::ranges::any_of(ranks_, [&](const Rank& rank) {
           return rank.process.pid() == pid && !rank.process.exit();
         });
}

std::vector<int> Ranks::descriptors() const {
  std::vector<int> all = {launch_ ? launch_->descriptor() : -1};
  for (const Rank& rank : ranks_) all.insert(all.end(), {rank.output.descriptor(), rank.events.descriptor()});
  return all;
}

std::chrono::milliseconds Ranks::patience() const {
  if (!unreported_.empty()) return std::chrono::milliseconds(20);
  if (!is_starting_) return kBetweenBeats;  // to follow the lease
  return launch_ ? launch_->patience() : std::chrono::milliseconds(20);
}

void Ranks::tend() {
  follow_mirror();
  follow_lease();
  if (launch_) launch_->tend();
  if (is_starting_ && launch_) {
    try_to_start([&] {
      if (auto commands = launch_->advance()) start(std::move(*commands));
    });
  }
  std::vector<const Rank*> just_ended;
  for (Rank& rank : ranks_) {
    // The exit is looked at first, so that all that a rank wrote before it is read.
    if (!rank.process.exit() && rank.process.poll()) just_ended.push_back(&rank);
    read_from(rank);
  }
  // Whoever hears that the program has finished or saved must find its files in the bucket.
  if (Mirror* mirror = mirror_of_results()) {
    const bool have_failed =
        std::ranges::any_of(just_ended, [](const Rank* rank) { return rank->process.exit()->code != 0; });
    if (!just_ended.empty() && all_ended() && !killed_ && (!have_failed || asked_to_stop_)) {
      mirror->flush();
      unreported_ = std::exchange(just_ended, {});
    } else if (!unreported_.empty() && (mirror->is_flushed() || killed_)) {
      just_ended = std::exchange(unreported_, {});
    }
  }
  const bool were_killed = killed_.has_value();
  for (const Rank* rank : just_ended) {
    if (!were_killed || rank->process.exit()->signal != SIGKILL) note_exit(*rank);
  }
  guard_output(!just_ended.empty());
  if (!just_ended.empty() && all_ended() && !killed_) {
    recorder_.catch_up();
    const bool ran_to_the_end = std::ranges::all_of(ranks_, [&](const Rank& rank) {
      return rank.process.exit()->code == 0 &&
             has_outlasted_sigterm(rank.process.pid(), node_.options.scratch);
    });
    if (agent_state_.set_succeeded(attempt_, ran_to_the_end)) mark_as_finished(node_);
  }
}

void Ranks::guard_output(bool have_just_ended) {
  const auto now = std::chrono::steady_clock::now();
  if (!node_.options.is_output_ephemeral || killed_ ||
      (!have_just_ended && (all_ended() || now < next_look_at_output_)))
    return;
  next_look_at_output_ = now + std::chrono::seconds(1);
  if (const auto error = find_ephemeral_output(node_.options.output)) fail_for_good(*error);
}

void Ranks::read_from(Rank& rank) {
  for (std::string& line : rank.output.read_lines()) {
    agent_state_.note_output(attempt_);
    if (tells_of_sockets(line)) agent_state_.set_uses_sockets(attempt_);
    if (node_.options.work.launcher == Launcher::kNode && !rank.worker_exit) {
      rank.worker_exit = torchrun_failure(line);
      // What follows is torchrun's own traceback.
      if (rank.worker_exit) rank.worker_exit->message = rank.transcript.last_lines();
    }
    rank.transcript.add(std::move(line));
  }
  for (const std::string& line : rank.events.read_lines()) {
    try {
      const Json event = Json::parse(line);
      if (event.contains("progress")) {
        recorder_.leave_progress_to_ranks();
        agent_state_.set_progress(attempt_, event["progress"]);
      }
      if (event.contains("working")) agent_state_.note_output(attempt_);
      rank.error = recorder_.conceal(text_at(event, "error", rank.error));
    } catch (const Json::exception& error) {
      say(recorder_, formatted("rank {} sent a malformed event: {}", rank.number, error.what()));
    }
  }
}

void Ranks::note_exit(const Rank& rank) {
  const ExitStatus& exit = *rank.process.exit();
  if (exit.code == 0) return;
  RankExit failure{rank.number, exit.code, exit.signal,
                   rank.error.empty() ? rank.transcript.last_lines() : rank.error};
  if (rank.worker_exit && exit.code == 1) {
    failure = *rank.worker_exit;
    failure.rank += rank.number;
  }
  // After SIGTERM the ranks end one by one, and those that remain may still be saving.
  if (!agent_state_.view().status.is_stopping() || all_ended()) {
    agent_state_.set_failed(attempt_, failure);
    if (!agent_state_.view().status.is_stopping() || !has_mpi_daemon()) kill();
  }
}

bool Ranks::has_mpi_daemon() const {
  return node_.options.work.launcher == Launcher::kMpi && launch_ && launch_->is_launcher_running();
}

bool Ranks::may_leave() {
  return all_ended() && unreported_.empty() && (!has_mpi_daemon() || peers_.have_all_ended(node_));
}

void Ranks::ask_to_stop() {
  if (std::exchange(asked_to_stop_, true)) return;
  for (Rank& rank : ranks_) rank.process.ask_to_stop();
  if (!is_starting_) return;
  agent_state_.set_failed(attempt_, {.rank = node_.first_rank(), .code = kExitStopped});
  kill();
}

void Ranks::kill() {
  if (!killed_) killed_ = std::chrono::steady_clock::now();
  is_starting_ = false;
  for (const Rank& rank : ranks_) rank.process.signal(SIGKILL);
  if (launch_) launch_->kill();
}

void Ranks::abandon(const std::string& reason) {
  if (killed_) return;
  kill();
  say(recorder_, "killed the ranks, because " + reason);
}

bool Ranks::clear_away() {
  if (!is_cleared_away_ && killed_ && all_ended() && !(launch_ && launch_->is_launcher_running())) {
    launch_.reset();
    is_cleared_away_ = !kill_strays(kAttemptVariable);
  }
  return is_cleared_away_;
}

}  // namespace deepscale::agent
