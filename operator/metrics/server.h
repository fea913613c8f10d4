#pragma once

#include <memory>
#include <string>

#include "lib/kube/config.h"
#include "operator/metrics/metrics.h"

namespace deepscale::op {

/// Serves /metrics over HTTPS, to those whom MetricsAccess allows, for as long as it lives. It signs its own
/// certificate, and has threads and a client of its own, so that no caller holds up a probe or a job.
class MetricsServer {
 public:
  /// `metrics` must outlive it. Throws std::runtime_error if it cannot listen.
  MetricsServer(const std::string& address, int port, const Metrics& metrics, const kube::Config& cluster);
  ~MetricsServer();

 private:
  struct Running;
  std::unique_ptr<Running> running_;
};

}  // namespace deepscale::op
