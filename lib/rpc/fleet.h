#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "lib/recovery/policy.h"
#include "lib/rpc/dialer.h"
#include "lib/rpc/messages.h"

namespace deepscale::rpc {

/// What only a job on a cluster needs, where a pod can outlive its place in the job.
struct FencingOptions {
  /// Agents of earlier pods, which may be saving. They are asked, and never told anything.
  std::vector<Endpoint> predecessors;
  std::optional<Seconds> halt_after;  ///< As in an Inquiry.
};

/// Directs and watches the agents of any number of jobs, from one thread. Thread-safe.
///
/// While all is well it asks only a few agents of each job in a round. It asks an agent at once that is
/// reported, and all of a job's once one fails or falls silent.
class Fleet {
 public:
  struct Options {
    std::string address;  ///< Where agents can reach this process.
    int port = 0;
    std::chrono::milliseconds round{1000};
    /// Called, outside any lock, when something was learned that may need a decision.
    std::function<void(const std::string& job_uid)> on_news;
  };

  explicit Fleet(Options options);

  /// Sets which agents the job has and what they should do; spares come last. What is known of those that
  /// stay is kept.
  void direct(const JobIdentity& job, std::vector<Endpoint> agents, const Directive& directive,
              const FencingOptions& fencing = {});
  /// Makes the job's next round take in every agent.
  void ask_all(const std::string& job_uid);
  void forget(const std::string& job_uid);

  /// By pod UID.
  std::map<std::string, Contact> contacts(const std::string& job_uid) const;
  /// Whether there has been news of the job since this was last asked.
  bool take_news(const std::string& job_uid);

 private:
  using Clock = std::chrono::steady_clock;

  struct Agent {
    Endpoint endpoint;
    std::optional<AgentStatus> status;
    Clock::time_point asked;  // the start of the last answered call
    Clock::time_point state_changed;
    Clock::time_point answering_since;
    std::optional<Clock::time_point> stepped;
    std::optional<Clock::time_point> silent_since;
    Seconds silent_for{};
    CallError call_error = CallError::kNone;
    Clock::time_point retry_at;
    Dialer::Challenge challenge;
    bool wanted = false;
    bool busy = false;  // a call is queued or under way
    bool dismissed = false;
    bool has_had_changes = false;  // to the current directive
  };
  struct Job {
    JobIdentity identity;
    std::shared_ptr<const Directive> directive;
    std::shared_ptr<const std::string> directing;  // the inquiry that carries it
    std::shared_ptr<const std::string> asking;     // the one without
    std::shared_ptr<const Directive> last_run;
    std::shared_ptr<const std::string>
        changing;  // the one with the changes since an attempt, if that is shorter
    int changed_attempt = 0;
    std::optional<Seconds> halt_after;
    std::set<std::string> predecessors;
    std::set<std::string> hosts;  // the directive's
    std::vector<Endpoint> order;
    std::map<std::string, Agent> agents;
    std::deque<std::string> queued;  // pod UIDs
    Clock::time_point next_round;
    size_t rounds = 0;
    size_t turn = 0;
    bool asks_all = false;
    bool is_calm = false;  // unless `dirty_` is set, no agent is due for a call before the next round
    bool has_news = false;
    int swept_attempt = 0;

    bool must_direct(const Agent& agent) const;
  };
  /// What a call was made with.
  struct Sent {
    std::string job_uid;
    std::string pod_uid;
    std::shared_ptr<const Directive> directive;
    Clock::time_point began;
  };

  void run(const std::stop_token& stop);
  void begin_round(Job& job) const;
  void queue_due_calls(Job& job, Clock::time_point now);
  std::vector<Dialer::Call> take_queued_calls();
  Dialer::Call call_to(const Job& job, Agent& agent);
  void end_call(const Sent& sent, const Dialer::Outcome& outcome);
  /// Returns whether it is news.
  bool record(Job& job, Agent& agent, const std::optional<AgentStatus>& answer, Clock::time_point began);
  Receipt take_report(const std::string& job_uid, const Report& report);
  Agent* find(const std::string& job_uid, const std::string& pod_uid);
  std::shared_ptr<const std::string> inquiry_with(Inquiry inquiry) const;
  void set_directive(Job& job, const Directive& directive, std::optional<Seconds> halt_after);
  void wake_caller();

  Options options_;
  mutable std::mutex mutex_;
  bool dirty_ = false;  // some agent may be due for a call
  std::map<std::string, Job> jobs_;
  Dialer dialer_;
  Listener listener_;
  // Only thread_ uses these.
  bool has_queued_calls_ = false;
  std::map<std::string, size_t> open_calls_;  // by job
  std::set<std::string> untold_news_;
  std::jthread thread_;
};

}  // namespace deepscale::rpc
