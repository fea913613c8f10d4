#pragma once

#include "cli/remote/cluster.h"
#include "cli/remote/volume_pod.h"

namespace deepscale::jobs {

/// The `given` image, else that of $DEEPSCALE_IMAGE, else what the chart has published. Throws InputError if
/// there is none.
AgentImage agent_image(Cluster& cluster, const std::string& given);

struct TemporaryPodOptions {
  std::string image;  ///< Default: what the chart has published.
  std::optional<int64_t> user;
  std::chrono::seconds longest_wait = std::chrono::minutes(10);
};

/// A `volume_pod` that runs for as long as this object lives.
class TemporaryPod {
 public:
  /// Returns once it runs. Throws InputError if it cannot, Interrupted or ApiError.
  TemporaryPod(Cluster& cluster, const std::string& ns, const VolumeLocation& location,
               const TemporaryPodOptions& options);
  ~TemporaryPod() { remove(); }
  TemporaryPod(const TemporaryPod&) = delete;
  TemporaryPod& operator=(const TemporaryPod&) = delete;

  const Json& pod() const { return pod_; }

 private:
  void await_running(std::chrono::seconds longest_wait);
  void remove() noexcept;

  Cluster& cluster_;
  Json pod_;
};

}  // namespace deepscale::jobs
