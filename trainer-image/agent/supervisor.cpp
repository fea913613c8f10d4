#include "agent/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "agent/detective.h"
#include "agent/lookout.h"
#include "agent/ranks.h"
#include "agent/tether.h"
#include "link/signing.h"
#include "process/waiter.h"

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

}  // namespace

int supervise(const Options& options) {
  const Waiter waiter({SIGCHLD, SIGTERM, SIGINT});
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Board board(options.self.pod_uid, [&] { waiter.wake(); });
  BriefingDesk desk;
  const link::Listener listener(
      options.self,
      [&](const std::string& job_uid) {
        return job_uid == options.job.uid ? std::optional(options.job.key) : std::nullopt;
      },
      [&](const std::string&, const Json& request) -> Json {
        if (link::is_briefing_request(request)) {
          const std::optional<link::Briefing> briefing = desk.find(request);
          return briefing ? Json(*briefing) : Json();
        }
        const auto inquiry = request.get<link::Inquiry>();
        Json status = board.take(inquiry);
        if (inquiry.directive) waiter.wake();
        return status;
      });
  const Lookout lookout(options, board);
  const Detective detective(options, board);
  const Tether tether(options, board);
  Recorder recorder(options.job.uid, link::rendezvous_key(options.job.key), board);

  std::optional<Ranks> ranks;
  while (true) {
    const auto signals = ranks ? waiter.wait(ranks->descriptors(), ranks->patience())
                               : waiter.wait({}, std::chrono::seconds(1));
    if (std::ranges::any_of(signals, [](int number) { return number != SIGCHLD; })) board.set_terminating();
    if (ranks) ranks->tend();
    recorder.tend();
    reap_orphans(ranks, recorder);

    const Board::View view = board.view();
    const bool are_wanted = ranks && view.assignment && view.assignment->attempt == ranks->attempt();
    if (ranks) {
      if (!view.halted_because.empty()) ranks->abandon(view.halted_because);
      if (view.status.is_stopping()) ranks->ask_to_stop();
      const bool cannot_save =
          !options.work.is_own_program && lookout.neighbour_silent_for() > kGiveUpSavingAfter;
      if (!are_wanted || (view.status.terminating && (cannot_save || ranks->may_leave()))) ranks->kill();
      if (ranks->outlive_kill()) board.set_unkillable();
      if (!ranks->clear_away()) continue;
    }
    if (view.exit_code || view.status.terminating) {
      recorder.finish(view.exit_code.has_value());
      return view.exit_code.value_or(kExitStopped);
    }
    if (view.assignment && !are_wanted) {
      ranks.emplace(options, *view.assignment, board, desk, recorder);
      waiter.wake();
    }
  }
}

}  // namespace deepscale::agent
