#pragma once

#include "cli/remote/interrupt.h"
#include "cli/remote/verbs.h"
#include "lib/kube/client.h"

namespace deepscale::jobs {

inline const kube::Resource kJobs{"deepscale.io/v1alpha1", "deepscalejobs"};
inline const kube::Resource kPods{"v1", "pods"};
inline const kube::Resource kConfigMaps{"v1", "configmaps"};
inline const kube::Resource kEvents{"v1", "events"};
inline const kube::Resource kClaims{"v1", "persistentvolumeclaims"};

inline std::string name_of(const Json& object) { return text_at(object, "metadata.name"); }
inline std::string namespace_of(const Json& object) { return text_at(object, "metadata.namespace"); }
inline std::string uid_of(const Json& object) { return text_at(object, "metadata.uid"); }
inline std::string phase_of(const Json& object) { return text_at(object, "status.phase", "Pending"); }
inline bool is_finished(const Json& object) {
  return phase_of(object) == "Succeeded" || phase_of(object) == "Failed";
}

/// When an Event last happened. The scheduler and the kubelet say so in different fields.
Time time_of_event(const Json& event);

/// For `ownerReferences`, so that an object goes when the job does.
Json owned_by(const Json& job);

/// The flags, with the namespace of the job's file if it names one. Throws InputError if they name another.
ClusterFlags in_namespace_of(const Json& job, ClusterFlags where);

/// The cluster as one command sees it, with the user's own credentials. Safe to share between threads.
class Cluster {
 public:
  /// Contacts nothing. Make it before any thread starts.
  explicit Cluster(const ClusterFlags& flags);

  kube::Client& client() { return client_; }
  const Interrupt& interrupt() const { return interrupt_; }
  /// Empty for all.
  const std::string& ns() const { return ns_; }

  /// In order of namespace and name.
  std::vector<Json> jobs();
  /// Throws InputError, with the nearest name, if there is no such job.
  Json job(const std::string& name) { return job(ns_, name); }
  Json job(const std::string& ns, const std::string& name);
  /// The job as it is now. Throws InputError if it is gone.
  Json refreshed(const Json& job);
  std::vector<Json> pods_of(const Json& job);
  /// The object's latest Event of the type Warning, or null.
  Json last_warning(const Json& object);

 private:
  Cluster(const ClusterFlags& flags, const kube::Config& config);

  Interrupt interrupt_;
  kube::Client client_;
  std::string ns_;
};

/// Runs one round of a watch. Returns false, after a note, if it failed for a reason that may pass; `trouble`
/// holds the last such note, so that it is not repeated.
bool try_round(Cluster& cluster, std::string& trouble, const std::function<void()>& round);

}  // namespace deepscale::jobs
