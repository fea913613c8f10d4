#include "cli/doctor/installation.h"

#include <algorithm>
#include <sstream>

#include "cli/remote/cluster.h"
#include "cli/remote/volume_pod.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::jobs {
namespace {

constexpr const char* kInstallRemedy = "Install the chart (docs/install.md), or choose another --context";

/// Of a flag that the chart gives the operator as --NAME=VALUE.
std::string flag_value(const Json& deployment, const std::string& name) {
  for (const Json& argument : at_path(first_container(deployment), "args")) {
    if (const std::string text = text_at(argument, ""); text.starts_with(name + "="))
      return text.substr(name.size() + 1);
  }
  return "";
}

std::vector<std::string> flag_values(const Json& deployment, const std::string& name) {
  std::vector<std::string> values;
  std::istringstream list(flag_value(deployment, name));
  for (std::string value; std::getline(list, value, ',');) values.push_back(value);
  return values;
}

bool is_ready_pod(const Json& pod) {
  return std::ranges::any_of(at_path(pod, "status.conditions"), [](const Json& condition) {
    return text_at(condition, "type") == "Ready" && text_at(condition, "status") == "True";
  });
}

std::string why_not_ready(const Installation& installation) {
  for (const Json& pod : installation.pods) {
    if (is_ready_pod(pod) || is_finished(pod)) continue;
    const std::string cause = readiness_of(pod).cause;
    return formatted("{} is not ready{}", name_of(pod), cause.empty() ? "" : ": " + cause);
  }
  for (const Json& condition : at_path(installation.deployment, "status.conditions")) {
    if (text_at(condition, "type") == "ReplicaFailure") return text_at(condition, "message");
  }
  return "it lacks pods";
}

}  // namespace

std::vector<std::string> Installation::topology_levels() const {
  return flag_values(deployment, "--topology-levels");
}

std::vector<std::string> Installation::served_namespaces() const {
  return flag_values(deployment, "--watch-namespaces");
}

bool Installation::makes_network_policies() const {
  return flag_value(deployment, "--job-network-policies") == "true";
}

Json Installation::default_tolerations() const {
  const Json defaults =
      Json::parse(flag_value(deployment, "--job-defaults"), nullptr, /*allow_exceptions=*/false);
  return at_path(defaults, "tolerations");
}

Json Installation::report_endpoints() const {
  Json endpoints = Json::array();
  for (const Json& port : at_path(first_container(deployment), "ports")) {
    if (text_at(port, "name") != "link") continue;
    for (const Json& pod : pods) {
      if (!is_ready_pod(pod)) continue;
      endpoints.push_back(
          {{"address", text_at(pod, "status.podIP")}, {"port", integer_at(port, "containerPort")}});
    }
  }
  return endpoints;
}

Finding judge_crd(bool is_served) {
  if (is_served) return {"CRD", kOk, "the cluster knows DeepScaleJobs"};
  return {"CRD", kFailed, "the cluster knows no DeepScaleJobs", kInstallRemedy};
}

Finding judge_operator(const Installation& installation, const std::string& version) {
  const Json& deployment = installation.deployment;
  if (deployment.is_null()) return {"operator", kFailed, "no namespace has its Deployment", kInstallRemedy};
  const int64_t ready = std::ranges::count_if(installation.pods, is_ready_pod);
  const int64_t wanted = integer_at(deployment, "spec.replicas", 1);
  const std::string ns = namespace_of(deployment);
  const std::string state = formatted("{} of {} ready in {}", ready, count_of(wanted, "pod"), ns);
  if (wanted == 0)
    return {"operator", kFailed, "it is scaled to no pods in " + ns, "Scale it up, or run helm upgrade"};
  if (ready < wanted) {
    return {"operator", ready == 0 ? kFailed : kWarning, state + "; " + why_not_ready(installation),
            formatted("See `kubectl describe pods -n {} -l {}`, and their logs", ns, kChartSelector)};
  }
  const Json& labels = at_path(deployment, "metadata.labels");
  const std::string own = labels.is_object() ? labels.value("app.kubernetes.io/version", version) : version;
  if (own == version) return {"operator", kOk, state};
  return {"operator", kWarning, formatted("it is of release {}, and this command of {}", own, version),
          "Use the same release of both"};
}

Finding judge_namespace(const std::vector<std::string>& served, const std::string& ns) {
  if (served.empty() || std::ranges::count(served, ns) > 0)
    return {"namespace", kOk, "the operator serves " + ns};
  return {"namespace", kFailed, formatted("the operator does not serve {}, only {}", ns, some_of(served)),
          "Choose one of those with --namespace, or add this one to the chart's watchNamespaces"};
}

}  // namespace deepscale::jobs
