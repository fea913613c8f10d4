#include "trainer-image/bucket/mirror_service.h"

#include <atomic>
#include <iostream>
#include <thread>

#include "lib/base/error.h"
#include "lib/formats/output/metrics_segments.h"
#include "lib/storage/anywhere.h"
#include "trainer-image/bucket/folder_sync.h"

namespace deepscale::bucket {
namespace {

constexpr Seconds kBetweenRounds{1};
constexpr const char* kRunIdName = ".deepscale/wandb-run-id";
constexpr const char* kCopiedName = "tensorboard/.copied";

void tell_agent(const Json& message) {
  static std::mutex telling;
  const std::scoped_lock lock(telling);
  std::cout << to_text(message) + "\n" << std::flush;
}

bool is_in(const fs::path& name, const char* folder) { return name.native().starts_with(folder); }

/// What the agent writes, and a program's metrics. Drafts have a further ending.
bool is_record(const fs::path& name, bool with_metrics) {
  return (is_in(name, "logs/") && name.filename().native().starts_with("node-") &&
          name.extension() == ".log") ||
         (is_in(name, "tensorboard/") && name.extension() == ".deepscale") || name == kCopiedName ||
         name == kRunIdName || (with_metrics && name == "metrics.jsonl");
}

/// The files of an offline run of W&B change all the time, so they wait for the end.
bool is_result(const fs::path& name, bool is_ending) {
  if (is_in(name, ".deepscale/")) return is_in(name, ".deepscale/finished/");
  const auto is_passing = [&](const fs::path& part) {
    return part == "__pycache__" || (part == "wandb" && !is_ending);
  };
  return !is_record(name, true) && !is_in(name, kCopiedName) && std::ranges::none_of(name, is_passing);
}

/// Whether the ranks write checkpoints and metrics to the bucket themselves, as the Python package does.
bool is_written_by_ranks(const Head& head) {
  return !head.metrics.empty() && head.metrics.rbegin()->first > 0;
}

bool is_from_ranks(const fs::path& name) {
  return (is_in(name, "checkpoints/") || is_in(name, "metrics/")) &&
         number_in_name(name.parent_path(), "generation-");
}

class MirrorService {
 public:
  explicit MirrorService(const MirrorSettings& settings)
      : settings_(settings),
        output_(settings.url),
        records_({settings.folder, settings.url,
                  [this](auto& name) {
                    return is_record(name, !do_ranks_write_ && node_rank_ == 0) &&
                           (!is_superseded_ || is_in(name, "logs/"));
                  },
                  true}),
        results_({settings.folder, settings.url,
                  [this](auto& name) {
                    return is_result(name, is_flushing_) && !(do_ranks_write_ && is_from_ranks(name));
                  },
                  false, [](uint64_t) { tell_agent({{"working", true}}); }}),
        metrics_(output_, OutputFolder(settings.folder).metrics()) {}

  void begin(int attempt, int node_rank) {
    is_ready_ = false;
    is_superseded_ = false;
    const bool becomes_first = node_rank == 0 && (attempt_ == 0 || node_rank_ != 0);
    attempt_ = attempt;
    node_rank_ = node_rank;
    if (!insist([&] { return prepare(becomes_first), true; })) return;
    is_ready_ = true;
    tell_agent({{"ready", attempt}});
  }

  void flush(int64_t number, bool job_is_over) {
    is_flushing_ = true;
    const bool has_all = insist([&] {
      pull_metrics();
      if (!send_records(true)) send_records(true);
      return !settings_.is_own_program || !is_ready_ || send_results(true) || is_superseded_;
    });
    is_flushing_ = false;
    if (has_all && job_is_over && claim_ && !is_superseded_)
      once([&] { claim_->change([](Head& head) { head.is_released = true; }); });
    if (has_all) tell_agent({{"flushed", number}});
  }

  void start_threads() {
    repeat(kBetweenRounds, [this] { send_records(false); });
    repeat(kBetweenBucketBeats, [this] {
      if (node_rank_ < 2 && read_head(output_).holder.run == settings_.run) beat_in_bucket(output_);
    });
    repeat(kBetweenRounds, [this] {
      pull_metrics();
      if (is_ready_ && settings_.is_own_program) send_results(false);
    });
  }

 private:
  void prepare(bool becomes_first) {
    if (!do_ranks_write_) do_ranks_write_ = is_written_by_ranks(read_head(output_));
    if (settings_.is_own_program && node_rank_ == 0) {
      claim_.emplace(output_, Claimant{settings_.run, attempt_, settings_.job},
                     [](std::string_view, int64_t, int64_t) { tell_agent({{"working", true}}); });
      if (!has_restored_) results_.drop_torn_round();
    }
    if (becomes_first) {
      std::vector<ObjectInfo> found;
      for (const char* name : {kCopiedName, kRunIdName, "metrics.jsonl"}) {
        const std::optional<ObjectInfo> object = find_object(output_.root() / name);
        if (!object) continue;
        found.push_back(*object);
        // Another node may have been the first since this one last was.
        const fs::path file = fs::path(settings_.folder) / name;
        if (settings_.is_own_program && fs::exists(file) && fs::file_size(file) < object->size)
          anywhere::copy_file(object->url, file);
      }
      records_.restore(found);
    }
    if (settings_.is_own_program) results_.restore(list_objects(output_.root(), true).objects);
    has_restored_ = true;
  }

  /// For the curves. Until the job holds the folder, they may be another run's.
  void pull_metrics() {
    if (node_rank_ != 0 || !is_ready_) return;
    const std::scoped_lock lock(pulling_);
    const Head head = read_head(output_);
    if (is_written_by_ranks(head)) do_ranks_write_ = true;
    if (do_ranks_write_ && head.holder.run == settings_.run) metrics_.update(head);
  }

  /// Only the first node has records that its successor writes too. Returns false if it has just found one.
  bool send_records(bool is_urgent) {
    return records_.send(is_urgent, [this] {
      if (node_rank_ != 0 || is_superseded_) return true;
      const Claimant holder = read_head(output_).holder;
      is_superseded_ = holder.run == settings_.run && holder.attempt > attempt_;
      return !is_superseded_;
    });
  }

  bool send_results(bool is_urgent) {
    const auto may_write = [this] {
      const Claimant holder = read_head(output_).holder;
      if (holder.run != settings_.run && node_rank_ == 0)
        throw InputError(conflict_text(holder, "has taken over", output_.root()));
      is_superseded_ = holder.run == settings_.run && holder.attempt > attempt_;
      return holder.run == settings_.run && !is_superseded_;
    };
    return results_.send(is_urgent, may_write, node_rank_ == 0);
  }

  /// Returns false if the work has met a lasting fault.
  bool once(const std::function<void()>& work) {
    std::string problem;
    bool is_lasting = true;
    try {
      work();
      return true;
    } catch (const fs::filesystem_error& error) {
      if (error.code() == std::errc::no_such_file_or_directory)
        return true;  // removed while it was looked at
      problem = describe(error);
      is_lasting = is_permanent(error) || error.code() == std::errc::no_space_on_device;
    } catch (const Superseded&) {
      is_superseded_ = true;
      return false;
    } catch (const std::exception& error) {
      problem = error.what();
    }
    const std::scoped_lock lock(complaining_);
    if (is_lasting) tell_agent({{"error", problem}});
    if (std::exchange(last_problem_, problem) != problem && !is_lasting)
      tell_agent({{"say", "warning: " + problem}});
    return !is_lasting;
  }

  /// Until the work returns true, or meets a lasting fault.
  bool insist(const std::function<bool()>& work) {
    for (bool is_done = false; once([&] { is_done = work(); });
         std::this_thread::sleep_for(kBetweenRounds / 5)) {
      if (is_done) return true;
    }
    return false;
  }

  void repeat(Seconds pause, std::function<void()> work) {
    std::thread([this, pause, work = std::move(work)] {
      while (true) {
        std::this_thread::sleep_for(pause);
        if (attempt_ > 0) once(work);
      }
    }).detach();
  }

  MirrorSettings settings_;
  OutputFolder output_;
  FolderSync records_;
  FolderSync results_;
  std::mutex pulling_;
  MetricsCopy metrics_;
  std::optional<BucketClaim> claim_;
  bool has_restored_ = false;
  std::atomic<bool> do_ranks_write_ = !settings_.is_own_program;
  std::atomic<int> attempt_ = 0;
  std::atomic<int> node_rank_ = 0;
  std::atomic<bool> is_ready_ = false;
  std::atomic<bool> is_flushing_ = false;
  std::atomic<bool> is_superseded_ = false;
  std::mutex complaining_;
  std::string last_problem_;
};

}  // namespace

void serve_mirror(const MirrorSettings& settings) {
  set_store_patience(
      {Seconds(30), Seconds(30), [](const StoreError&, Seconds) { tell_agent({{"working", true}}); }});
  MirrorService service(settings);
  service.start_threads();
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    if (request.contains("begin")) service.begin(request["begin"], request["node"]);
    if (request.contains("flush")) service.flush(request["flush"], flag_at(request, "isOver"));
  }
  std::_Exit(0);  // its threads never end
}

}  // namespace deepscale::bucket
