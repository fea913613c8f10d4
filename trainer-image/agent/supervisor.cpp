#include "trainer-image/agent/supervisor.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "lib/process/waiter.h"
#include "lib/rpc/signing.h"
#include "trainer-image/agent/heartbeat.h"
#include "trainer-image/agent/ranks.h"
#include "trainer-image/agent/self_fencing.h"
#include "trainer-image/agent/stall_detector.h"

namespace deepscale::agent {
namespace {

// The trainer's ranks cannot save without all their peers, so waiting out the grace period would only hold
// the GPUs.
constexpr Seconds kGiveUpSavingAfter{15};

/// Reaps the processes that ranks left behind, which became ours.
void reap_orphans(const std::optional<Ranks>& ranks, const Recorder& recorder) {
  while (true) {
    siginfo_t info{};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return;
    // Its own SIGCHLD brings us back.
    if ((ranks && ranks->includes(info.si_pid)) || recorder.includes(info.si_pid)) return;
    waitpid(info.si_pid, nullptr, 0);
  }
}

/// containerd 2 leaves it at 1,024, and a rank has sockets to every other.
void raise_file_limit() {
  constexpr rlim_t kEnough = 1 << 20;  // some programs close every possible descriptor
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kEnough));
  setrlimit(RLIMIT_NOFILE, &limit);
}

Activity activity_of(const AgentStatus& status) {
  if (status.terminating) return Activity::kTerminating;
  return status.state == AgentStatus::State::kRunning ? Activity::kRunning : Activity::kIdle;
}

}  // namespace

int supervise(const Options& options) {
  // OpenSSL fills its tables at the first signature, which the thread sanitizer can follow only before
  // threads start.
  const std::string rendezvous_key = rpc::rendezvous_key(options.job.key);
  const Waiter waiter({SIGCHLD, SIGTERM, SIGINT});
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  raise_file_limit();
  AgentState agent_state(options.self.pod_uid, [&] { waiter.wake(); });
  LaunchInfoStore store;
  CopyKeeper copies(options.self, options.job, [&] { return agent_state.view().assignment; });
  const rpc::Listener listener(
      options.self,
      [&](const std::string& job_uid) {
        return job_uid == options.job.uid ? std::optional(options.job.key) : std::nullopt;
      },
      [&](const std::string&, const Json& request) -> Json {
        if (rpc::is_launch_info_request(request)) {
          const std::optional<rpc::LaunchInfo> info = store.find(request);
          return info ? Json(*info) : Json();
        }
        if (is_inventory_request(request)) return copies.inventory();
        const auto inquiry = request.get<rpc::Inquiry>();
        Json status = agent_state.take(inquiry);
        if (inquiry.directive) waiter.wake();
        return status;
      });
  const Heartbeat heartbeat(options, agent_state);
  const StallDetector stall_detector(options, agent_state);
  const SelfFencing self_fencing(options, agent_state);
  Recorder recorder(options, rendezvous_key, agent_state);
  LeaseKeeper lease(options);

  std::optional<Ranks> ranks;
  while (true) {
    const auto signals = ranks ? waiter.wait(ranks->descriptors(), ranks->patience())
                               : waiter.wait({}, std::chrono::seconds(1));
    if (std::ranges::any_of(signals, [](int number) { return number != SIGCHLD; }))
      agent_state.set_terminating();
    if (ranks) ranks->tend();
    recorder.tend();
    reap_orphans(ranks, recorder);

    const AgentState::View view = agent_state.view();
    const bool are_wanted = ranks && view.assignment && view.assignment->attempt == ranks->attempt();
    if (ranks) {
      if (!view.halted_because.empty()) ranks->abandon(view.halted_because);
      if (view.status.is_stopping()) ranks->ask_to_stop();
      const bool cannot_save =
          !options.work.is_own_program && heartbeat.neighbour_silent_for() > kGiveUpSavingAfter;
      if (!are_wanted || (view.status.terminating && (cannot_save || ranks->may_leave()))) ranks->kill();
      if (ranks->outlive_kill()) agent_state.set_unkillable();
    }
    lease.set_activity(activity_of(view.status));
    if (ranks && !ranks->clear_away()) continue;
    if (view.exit_code || view.status.terminating) {
      lease.release(view.exit_code.has_value());
      recorder.finish(view.exit_code.has_value());
      return view.exit_code.value_or(kExitStopped);
    }
    if (view.assignment && !are_wanted) {
      ranks.emplace(options, *view.assignment, agent_state, store, recorder, lease, copies);
      waiter.wake();
    }
  }
}

}  // namespace deepscale::agent
