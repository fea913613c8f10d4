#include "cli/remote/cluster.h"
#include "cli/remote/status_text.h"
#include "cli/remote/summary.h"
#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale::jobs {
namespace {

/// All are looked up first, so that one misspelt name changes nothing.
std::vector<Json> jobs_named(Cluster& cluster, const std::vector<std::string>& names) {
  std::vector<Json> jobs;
  jobs.reserve(names.size());
  for (const std::string& name : names) jobs.push_back(cluster.job(name));
  return jobs;
}

void report_change(const ClusterFlags& where, const Json& job, const char* result, const char* remark) {
  print(where.wants_json()
            ? json_text({{"name", name_of(job)}, {"namespace", namespace_of(job)}, {"result", result}}, -1)
            : formatted("{} {}{}\n", name_of(job), result, remark));
}

}  // namespace

int list(const ClusterFlags& where) {
  Cluster cluster(where);
  Json summaries = Json::array();
  for (const Json& job : cluster.jobs()) summaries.push_back(summarise(job, nullptr));
  if (where.wants_json()) {
    print(json_text(summaries));
  } else if (summaries.empty()) {
    note(where.all_namespaces ? "there are no jobs" : "there are no jobs in the namespace " + cluster.ns());
  } else {
    print(list_text(summaries, where.all_namespaces, std::chrono::system_clock::now()));
  }
  return 0;
}

int set_suspended(const ClusterFlags& where, const std::vector<std::string>& names, bool suspended) {
  Cluster cluster(where);
  const std::vector<Json> jobs = jobs_named(cluster, names);
  for (const Json& job : jobs) {
    if (!is_finished(job)) continue;
    throw InputError(
        formatted("{} has finished ({}). To go on from its checkpoint, use `deepscale submit --replace`",
                  name_of(job), phase_of(job)));
  }
  for (const Json& job : jobs) {
    if (flag_at(job, "spec.suspend") == suspended) {
      report_change(where, job, "unchanged",
                    suspended ? ": it is suspended already" : ": it is not suspended");
      continue;
    }
    cluster.client().merge_patch(kJobs, cluster.ns(), name_of(job),
                                 {{"metadata", {{"uid", uid_of(job)}}}, {"spec", {{"suspend", suspended}}}});
    report_change(where, job, suspended ? "suspended" : "resumed", "");
  }
  return 0;
}

int remove(const ClusterFlags& where, const std::vector<std::string>& names) {
  Cluster cluster(where);
  for (const Json& job : jobs_named(cluster, names)) {
    cluster.client().remove(kJobs, cluster.ns(), name_of(job), {.uid = uid_of(job)});
    report_change(where, job, "deleted", "; its output stays on the volume");
  }
  return 0;
}

}  // namespace deepscale::jobs
