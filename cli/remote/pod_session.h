#pragma once

#include <future>

#include "cli/remote/cluster.h"
#include "lib/volume/message.h"

namespace deepscale::jobs {

/// `deepscale-agent volume` in the first container of a running pod, through pods/exec.
class PodSession : public volume::Volume {
 public:
  /// A call fails once the pod has been silent for `patience`. Besides what Volume names, this and `call`
  /// throw Interrupted, and ApiError if the user may not exec.
  PodSession(Cluster& cluster, const Json& pod, std::chrono::seconds patience)
      : PodSession(cluster, pod, patience, cluster.interrupt().token()) {}
  /// Ends at `stop` and not at Ctrl-C, for a caller that has to clean up in the pod.
  PodSession(Cluster& cluster, const Json& pod, std::chrono::seconds patience, const std::stop_token& stop);
  ~PodSession() override { stop_.request_stop(); }

  volume::Message call(const volume::Message& request) override;
  const std::string& pod_name() const { return pod_name_; }

 private:
  Cluster& cluster_;
  std::string pod_name_;
  std::chrono::seconds patience_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> on_stop_;
  std::future<void> relay_;
  Descriptor socket_;  ///< Closed before the relay is awaited, which may be stuck writing to it.
};

}  // namespace deepscale::jobs
