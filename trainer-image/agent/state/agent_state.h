#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "lib/rpc/messages.h"
#include "trainer-image/agent/state/isolation.h"

namespace deepscale::agent {

/// What the agent's threads share: what it was told, and how far it has got. It does no I/O, so a probe is
/// answered even while the volume hangs.
class AgentState {
 public:
  struct View {
    AgentStatus status;
    std::shared_ptr<const Directive> assignment;  ///< The attempt whose ranks should exist, if any.
    std::optional<int> exit_code;                 ///< Set once the job is over.
    std::optional<Endpoint> report_to;
    Isolation isolation;
    std::string halted_because;  ///< Set if the agent has halted the latest attempt by itself.
    int64_t news = 0;            ///< Rises with each change that the operator should hear of.
  };

  /// `on_halt` is called, from any thread, when the agent halts an attempt by itself.
  explicit AgentState(
      std::string pod_uid, std::function<void()> on_halt = [] {})
      : pod_uid_(std::move(pod_uid)), on_halt_(std::move(on_halt)) {}

  /// Takes note of an inquiry, and returns the status to answer with.
  AgentStatus take(const rpc::Inquiry& inquiry);

  View view() const;

  /// Returns once there is news after `seen`, or the time is up, or `stop` is requested.
  View await_news(int64_t seen, std::chrono::milliseconds timeout, const std::stop_token& stop);

  /// Sleeps for that long, unless `stop` is requested.
  View view_after(std::chrono::milliseconds pause, const std::stop_token& stop) {
    return await_news(INT64_MAX, pause, stop);
  }

  void set_terminating();
  void set_unkillable();
  /// What a look at quiet ranks and at the other agents has shown.
  void set_findings(int attempt, const std::string& stuck, const std::map<std::string, Seconds>& unheard);

  // These are dropped if `attempt` has been halted or replaced meanwhile.
  /// What the next agent in rank order has answered to a probe, if anything.
  void note_next(int attempt, const std::optional<AgentStatus>& next);
  /// Whether a probe of the operator has shown that this node is not cut off.
  void note_probe(int attempt, bool is_confirmed);
  /// Has running ranks killed, as the operator's halt does.
  void halt(int attempt, const std::string& reason);
  /// Times the steps of a program that does not do so itself.
  void set_progress(int attempt, const Progress& progress);
  /// A rank has printed something.
  void note_output(int attempt);
  void set_uses_sockets(int attempt);
  /// Keeps whichever failure is most to blame.
  void set_failed(int attempt, const RankExit& exit);
  /// Returns whether it counts as a success, which after a request to stop takes `ran_to_the_end`.
  bool set_succeeded(int attempt, bool ran_to_the_end = false);

 private:
  using Clock = std::chrono::steady_clock;

  View current() const;
  void follow(const Directive& directive);
  bool is_current(int attempt) const { return view_.assignment && view_.assignment->attempt == attempt; }
  void announce();
  void confirm();
  void give_up(const std::string& reason);

  std::string pod_uid_;
  std::function<void()> on_halt_;
  mutable std::mutex mutex_;
  std::condition_variable_any announced_;
  View view_;
  std::shared_ptr<const Directive> last_assignment_;  // which outlasts its attempt
  Clock::time_point active_ = Clock::now();
  Clock::time_point confirmed_ = Clock::now();
  std::optional<std::pair<Clock::time_point, int64_t>> first_step_;
};

}  // namespace deepscale::agent
