#pragma once

// What the chart has installed, and whether it works.

#include "cli/doctor/finding.h"

namespace deepscale::jobs {

inline constexpr const char* kChartSelector = "app.kubernetes.io/name=deepscale";

struct Installation {
  Json deployment;  ///< The operator's. Null if there is none, or it cannot be seen.
  std::vector<Json> pods;

  std::vector<std::string> topology_levels() const;
  /// Empty for all.
  std::vector<std::string> served_namespaces() const;
  bool makes_network_policies() const;
  /// Those that it adds to every job. May be null.
  Json default_tolerations() const;
  /// `address` and `port` of each pod to which agents may have to report. Only the leader listens.
  Json report_endpoints() const;
};

Finding judge_crd(bool is_served);
/// `version` is that of the command line.
Finding judge_operator(const Installation& installation, const std::string& version);
Finding judge_namespace(const std::vector<std::string>& served, const std::string& ns);

}  // namespace deepscale::jobs
