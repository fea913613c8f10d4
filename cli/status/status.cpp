#include <unistd.h>

#include "cli/remote/job_volume.h"
#include "cli/remote/status_text.h"
#include "cli/remote/summary.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

namespace deepscale::jobs {
namespace {

constexpr int kPointsInStatus = 200;
constexpr std::chrono::seconds kPauseAfterUnreadCurves{5};

/// One job's summary with its curves. Without the volume, it has the rest and a `note`.
class Summariser {
 public:
  explicit Summariser(Cluster& cluster) : volume_(cluster) {}

  Json operator()(const Json& job) {
    const bool is_due = is_active(job) && std::chrono::steady_clock::now() >= next_reading_;
    if (era_of(job) != era_ || is_due) read_curves(job);
    Json summary = summarise(job, curves_);
    if (!note_.empty()) summary["note"] = "no curve, since the volume cannot be read: " + note_;
    return summary;
  }

 private:
  void read_curves(const Json& job) {
    note_.clear();
    try {
      curves_ = volume_.ask(job, {{"verb", "curves"}, {"points", kPointsInStatus}});
    } catch (const std::runtime_error& error) {
      note_ = error.what();
      curves_ = nullptr;
      next_reading_ = std::chrono::steady_clock::now() + kPauseAfterUnreadCurves;
    }
    era_ = era_of(job);
    if (!is_active(job)) volume_.release_own_pod();
  }

  JobVolume volume_;
  Json curves_;
  std::string era_;
  std::string note_;
  std::chrono::steady_clock::time_point next_reading_;
};

/// Shows a summary or a list of them. When watching, a terminal is redrawn, and anything else gets each
/// change.
class Display {
 public:
  Display(bool as_json, bool is_watching) : as_json_(as_json), is_watching_(is_watching) {}

  void show(const Json& shown) {
    const Screen screen = Screen::of(STDOUT_FILENO);
    const bool redraws = is_watching_ && screen.is_terminal && !as_json_;
    if (redraws) {
      print("\x1b[H\x1b[J" + text_of(shown, screen));
    } else if (shown != last_) {
      print(as_json_ ? json_text(shown, is_watching_ ? -1 : 2)
                     : (last_.is_null() ? "" : "\n") + text_of(shown, screen));
    }
    last_ = shown;
  }

 private:
  static std::string text_of(const Json& shown, const Screen& screen) {
    const Time now = std::chrono::system_clock::now();
    if (shown.is_object()) return status_text(shown, screen, now);
    std::vector<std::string> briefs;
    for (const Json& summary : shown) briefs.push_back(brief_status_text(summary, screen, now));
    return briefs.empty() ? "There are no jobs. Start one with `deepscale submit`.\n" : join(briefs, "\n");
  }

  bool as_json_;
  bool is_watching_;
  Json last_;
};

}  // namespace

int status(const ClusterFlags& where, const StatusFlags& flags) {
  Cluster cluster(where);
  std::vector<Json> jobs = flags.job.empty() ? cluster.jobs() : std::vector<Json>(1, cluster.job(flags.job));
  // A script must get a list however many jobs there are.
  const bool is_single = !flags.job.empty() || (jobs.size() == 1 && !where.wants_json());
  Summariser summariser(cluster);
  Display display(where.wants_json(), flags.watch);
  for (std::string trouble;;) {
    Json shown = Json::array();
    for (const Json& job : jobs) shown.push_back(is_single ? summariser(job) : summarise(job, nullptr));
    cluster.interrupt().check();
    display.show(is_single ? shown[0] : shown);
    if (!flags.watch) return 0;
    if (is_single && is_finished(jobs[0])) return phase_of(jobs[0]) == "Failed" ? 1 : 0;
    const auto refresh = [&] {
      jobs = is_single ? std::vector<Json>(1, cluster.refreshed(jobs[0])) : cluster.jobs();
    };
    do {
      cluster.interrupt().sleep(Seconds(1));
    } while (!try_round(cluster, trouble, refresh));
  }
}

}  // namespace deepscale::jobs
