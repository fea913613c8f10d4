#include "cli/cp/copy.h"

#include <unistd.h>

#include <iostream>

#include "cli/remote/pod_session.h"
#include "cli/remote/status_text.h"
#include "cli/remote/temporary_pod.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/local_path.h"
#include "lib/base/text.h"
#include "lib/volume/copy.h"
#include "lib/volume/service.h"

namespace deepscale::jobs {
namespace {

using Kind = CopyEnd::Kind;

fs::path normal(const fs::path& path) { return (path / "").lexically_normal().parent_path(); }

/// A bar on standard error, where that is a terminal.
class CopyMeter {
 public:
  CopyMeter() = default;
  CopyMeter(const CopyMeter&) = delete;
  ~CopyMeter() { draw(""); }

  double seconds() const { return Seconds(std::chrono::steady_clock::now() - start_).count(); }

  void show(const volume::CopyProgress& progress) const {
    const double sent = progress.bytes_sent, done = sent + progress.bytes_spared;
    const double speed = sent / seconds();
    draw(formatted("{} {}B of {}B  {}B/s  {}", bar_text(done / std::max<double>(progress.bytes, 1), 24),
                   amount_text(done), amount_text(progress.bytes), amount_text(speed),
                   sent > 0 ? duration_text((progress.bytes - done) / speed) + " left" : "comparing"));
  }

 private:
  static void draw(const std::string& line) {
    if (const Screen screen = Screen::of(STDERR_FILENO); screen.is_terminal)
      std::cerr << "\r\x1b[K" + line.substr(0, screen.columns - 1);
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void report_copy(const volume::CopyProgress& done, double seconds, bool as_json) {
  if (const auto& links = done.links_left_out; !links.empty())
    note(formatted("left out {} to elsewhere on the volume: {}", count_of(std::ssize(links), "link"),
                   shorten(join(links, ", "), 300)));
  if (as_json) {
    return print(json_text({{"files", done.files},
                            {"bytes", done.bytes},
                            {"bytesSent", done.bytes_sent},
                            {"seconds", seconds},
                            {"linksLeftOut", done.links_left_out}}));
  }
  print(formatted(
      "copied {}, {}B, in {}{}\n", count_of(done.files, "file"), amount_text(done.bytes),
      duration_text(seconds),
      done.bytes_spared > 0 ? formatted("; {}B was there already", amount_text(done.bytes_spared)) : ""));
}

}  // namespace

CopyEnd parse_copy_end(const std::string& argument) {
  if (argument.find("://") != std::string::npos) refuse_url("cp", argument);  // CLAIM:/PATH is none
  const bool is_job = argument.starts_with("job/");
  const size_t start = is_job ? 4 : 0;
  const size_t colon = argument.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.", start);
  if (argument.empty()) throw InputError("a path is empty. Write . for the current folder");
  if (colon == std::string::npos || colon == start || argument[colon] != ':') return {.path = argument};
  CopyEnd end{is_job ? Kind::kJob : Kind::kClaim, argument.substr(start, colon - start),
              fs::path(argument.substr(colon + 1)).relative_path()};
  if (!end.path.empty() && *fs::path(end.path).lexically_normal().begin() == "..")
    throw InputError(formatted("{}: leads out of the {}", argument,
                               is_job ? "job's output. Name the claim instead" : "claim"));
  return end;
}

std::string full_target(const CopyEnd& from, const CopyEnd& to) {
  const auto last_part = [](const std::string& path) { return fs::path(path).filename().string(); };
  const std::string last = last_part(to.path);
  const bool is_a_folder_to_copy_into = last.empty() || last == "." || last == "..";
  const bool copies_content = last_part(from.path) == ".";
  if (!is_a_folder_to_copy_into || copies_content) return to.path;
  const std::string name =
      last_part(normal(from.kind == Kind::kLocal ? fs::absolute(from.path) : "/" / fs::path(from.path)));
  return fs::path(to.path) / (name.empty() ? from.owner : name);
}

int copy(const ClusterFlags& where, const CopyFlags& flags) {
  CopyEnd from = parse_copy_end(flags.from);
  CopyEnd to = parse_copy_end(flags.to);
  const bool is_upload = from.kind == Kind::kLocal;
  if (is_upload == (to.kind == Kind::kLocal))
    throw InputError(
        "one of the two must be a local path, and the other CLAIM:PATH or job/NAME:PATH. For a local name "
        "with a colon, start with ./");
  if (is_upload && !fs::exists(from.path)) throw InputError(from.path + ": there is no such file or folder");
  to.path = full_target(from, to);
  const CopyEnd& remote = is_upload ? to : from;

  Cluster cluster(where);
  const VolumeLocation location =
      remote.kind == Kind::kJob ? output_location(cluster.job(remote.owner)) : claim_location(remote.owner);
  // Never a pod of the job: a copy would take cores and memory from its ranks.
  const TemporaryPod pod(cluster, cluster.ns(), location, {flags.image, flags.user});
  PodSession there(cluster, pod.pod(), std::chrono::seconds(60));
  volume::LocalVolume here;
  const auto place = [&](const CopyEnd& end, const std::string& name) -> volume::Place {
    if (end.kind != Kind::kLocal) return {there, normal(fs::path(location.folder) / end.path), name, false};
    const fs::path path = fs::absolute(end.path);
    return {here, path.has_filename() ? path : path.parent_path(), name};
  };

  std::optional<CopyMeter> meter(std::in_place);
  try {
    const auto done =
        volume::copy_tree(place(from, flags.from), place(to, flags.to), [&](const auto& progress) {
          cluster.interrupt().check();
          meter->show(progress);
        });
    const double seconds = meter->seconds();
    meter.reset();
    report_copy(done, seconds, where.wants_json());
    return 0;
  } catch (const volume::Disconnected& error) {
    throw InputError(formatted("{}. The same command goes on where this one stopped", error.what()));
  } catch (const InputError& error) {
    const std::string_view cause = error.what();
    if (!cause.starts_with(location.folder) || cause.find("Permission denied") == std::string_view::npos)
      throw;
    throw InputError(formatted("{}, or name its owner with --user", cause));
  }
}

}  // namespace deepscale::jobs
