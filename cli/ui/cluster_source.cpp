#include <algorithm>
#include <mutex>

#include "cli/remote/job_logs.h"
#include "cli/remote/summary.h"
#include "cli/topo/source.h"
#include "cli/topoviz/render.h"
#include "cli/ui/source.h"
#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale::jobs {
namespace {

constexpr auto kForgetAfter = std::chrono::seconds(45);

class ClusterSource : public Source {
 public:
  explicit ClusterSource(const ClusterFlags& flags) : flags_(flags), cluster_(flags) { cluster_.jobs(); }

  Json overview() override {
    Json jobs = Json::array();
    for (const Json& job : cluster_.jobs()) jobs.push_back(summarise(job, nullptr));
    const std::string ns = cluster_.ns().empty() ? "all namespaces" : "namespace " + cluster_.ns();
    return {
        {"place", flags_.context ? *flags_.context + ", " + ns : ns}, {"isFolder", false}, {"jobs", jobs}};
  }

  Json job(const JobName& name) override { return summarise(find(name), nullptr); }

  Json curves(const JobName& name, Json range) override {
    range["verb"] = "curves";
    return with_volume(
        name, [&](JobVolume& volume, const Json& job) { return summarise(job, volume.ask(job, range)); });
  }

  Json logs(const JobName& name, const volume::LogQuery& query) override {
    return with_volume(name, [&](JobVolume& volume, const Json& job) {
      return read_job_logs(cluster_, volume, job, query);
    });
  }

  Json checkpoints(const JobName& name) override {
    return with_volume(name, [&](JobVolume& volume, const Json& job) {
      return volume.ask(job, {{"verb", "checkpoints"}, {"glob", text_at(job, "spec.resumeFrom.glob")}});
    });
  }

  Json events(const JobName& name) override {
    const Json job = find(name);
    std::vector<Json> objects = cluster_.pods_of(job);
    objects.push_back(job);
    Json events = Json::array();
    // A selector takes one object, so the pods' warnings are picked from all of the namespace's.
    for (const std::string& selector :
         {"involvedObject.uid=" + uid_of(job), std::string("involvedObject.kind=Pod,type=Warning")}) {
      for (const Json& event : cluster_.client().list(kEvents, {name.ns, "", selector}).items) {
        if (std::ranges::count(objects, text_at(event, "involvedObject.uid"), uid_of) == 0) continue;
        events.push_back(
            {{"time", format_time(std::chrono::floor<std::chrono::seconds>(time_of_event(event)))},
             {"type", text_at(event, "type")},
             {"reason", text_at(event, "reason")},
             {"object", text_at(event, "involvedObject.name")},
             {"message", text_at(event, "message")}});
      }
    }
    std::ranges::stable_sort(events.get_ref<Json::array_t&>(), {},
                             [](const Json& event) { return text_at(event, "time"); });
    return events;
  }

  std::string topology(const JobName& name) override {
    const bool has_ranks = is_active(find(name));
    const topo::Snapshot nodes =
        topo::load_snapshot({.kubeconfig = flags_.kubeconfig, .context = flags_.context});
    return topo::html_page(topo::compose(
        nodes, has_ranks ? std::optional(topo::find_job(nodes, name.name, name.ns, {})) : std::nullopt));
  }

  void tidy() override {
    std::vector<std::shared_ptr<Reader>> forgotten;  // ended outside the lock, since that calls the cluster
    const std::scoped_lock lock(mutex_);
    std::erase_if(readers_, [&](const auto& each) {
      const bool is_idle =
          each.second.use_count() == 1 && std::chrono::steady_clock::now() - each.second->used > kForgetAfter;
      if (is_idle) forgotten.push_back(each.second);
      return is_idle;
    });
  }

  const Interrupt& interrupt() const override { return cluster_.interrupt(); }

 private:
  struct Reader {
    explicit Reader(Cluster& cluster) : volume(cluster) {}

    std::mutex mutex;
    JobVolume volume;
    std::chrono::steady_clock::time_point used;  ///< Under the source's mutex.
  };

  Json find(const JobName& name) {
    if (name.ns.empty() || (!cluster_.ns().empty() && name.ns != cluster_.ns()))
      throw InputError(
          formatted("this page does not show the namespace '{}'. Start it with -n or -A", name.ns));
    return cluster_.job(name.ns, name.name);
  }

  Json with_volume(const JobName& name, const std::function<Json(JobVolume&, const Json&)>& ask) {
    const Json job = find(name);
    std::shared_ptr<Reader> reader;
    {
      const std::scoped_lock lock(mutex_);
      std::shared_ptr<Reader>& known = readers_[uid_of(job)];
      if (!known) known = std::make_shared<Reader>(cluster_);
      known->used = std::chrono::steady_clock::now();
      reader = known;
    }
    const std::scoped_lock lock(reader->mutex);
    return ask(reader->volume, job);
  }

  const ClusterFlags flags_;
  Cluster cluster_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Reader>> readers_;
};

}  // namespace

std::unique_ptr<Source> cluster_source(const ClusterFlags& flags) {
  return std::make_unique<ClusterSource>(flags);
}

}  // namespace deepscale::jobs
