#include "cli/logs/logs.h"

#include "cli/remote/job_logs.h"
#include "cli/remote/terminal.h"
#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale::jobs {
namespace {

class LogPrinter {
 public:
  LogPrinter(Cluster& cluster, const LogFlags& flags, bool as_json)
      : cluster_(cluster),
        volume_(cluster),
        flags_(flags),
        as_json_(as_json),
        query_{flags.attempt, flags.rank} {
    if (flags.tail >= 0) query_.last_lines = flags.tail;
  }

  void print_new_lines(const Json& job) {
    for (bool more = true; more; cluster_.interrupt().check()) {
      const Json page = read_job_logs(cluster_, volume_, job, query_);
      if (page.contains("note") && !query_.cursor.contains("pods")) note(text_at(page, "note"));
      std::string text;
      for (const Json& line : at_path(page, "lines"))
        text += as_json_ ? json_text(line, -1) : line_text(line);
      print(text);
      has_printed_ = has_printed_ || !text.empty();
      query_.cursor = page.value("cursor", Json::object());
      more = flag_at(page, "more");
    }
    if (!is_active(job)) volume_.release_own_pod();
  }

  bool has_printed() const { return has_printed_; }

 private:
  std::string line_text(const Json& line) {
    if (flag_at(line, "gap")) return formatted("--- {} ---\n", plain(text_at(line, "text")));
    std::string text;
    const int64_t attempt = integer_at(line, "attempt");
    if (attempt > std::max<int64_t>(attempt_, 1) && flags_.attempt == 0)
      text = formatted("--- attempt {} ---\n", attempt);
    attempt_ = std::max(attempt_, attempt);
    if (flags_.timestamps) text += plain(text_at(line, "time")) + " ";
    if (line.contains("rank")) text += formatted("[rank {}] ", integer_at(line, "rank"));
    return text + plain(text_at(line, "text")) + "\n";
  }

  Cluster& cluster_;
  JobVolume volume_;
  const LogFlags& flags_;
  bool as_json_;
  volume::LogQuery query_;
  int64_t attempt_ = 0;
  bool has_printed_ = false;
};

std::string state_text(const Json& job) {
  const std::string message = text_at(job, "status.message");
  return formatted("{}: {}{}", name_of(job), phase_of(job), message.empty() ? "" : ": " + message);
}

}  // namespace

Json print_logs(Cluster& cluster, Json job, const LogFlags& flags, bool as_json) {
  LogPrinter printer(cluster, flags, as_json);
  if (!flags.follow) {
    printer.print_new_lines(job);
    if (!printer.has_printed()) note("no such lines. " + state_text(job));
    return job;
  }
  std::string told, era_read, trouble;
  for (bool is_over = false; !is_over;) {
    try_round(cluster, trouble, [&] {
      job = cluster.refreshed(job);
      if (is_active(job) || era_of(job) != era_read) printer.print_new_lines(job);
      era_read = era_of(job);
      if (state_text(job) != told) note(told = state_text(job));
      is_over = is_finished(job) ||
                (flags.attempt > 0 && is_active(job) && integer_at(job, "status.attempt") > flags.attempt);
    });
    if (!is_over) cluster.interrupt().sleep(Seconds(0.5));
  }
  return job;
}

int logs(const ClusterFlags& where, const LogFlags& flags) {
  Cluster cluster(where);
  const Json job = cluster.job(flags.job);
  if (const int64_t latest = integer_at(job, "status.attempt"); flags.attempt > latest && !flags.follow)
    throw InputError(
        formatted("--attempt {}: the latest attempt of {} is {}", flags.attempt, flags.job, latest));
  print_logs(cluster, job, flags, where.wants_json());
  return 0;
}

}  // namespace deepscale::jobs
