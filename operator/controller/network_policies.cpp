#include "operator/controller/network_policies.h"

#include <spdlog/spdlog.h>

#include "operator/controller/resources.h"
#include "operator/resources/network_policy.h"

namespace deepscale::op {
namespace {

constexpr Seconds kBetweenPolicyLooks{1};
constexpr Seconds kBetweenPolicyTries{5};
constexpr Seconds kForgetLookAfter{600};

}  // namespace

NetworkPolicies::NetworkPolicies(kube::Client& client, const Scope& scope, std::string operator_ns)
    : client_(client), operator_ns_(std::move(operator_ns)) {
  for (const std::string& ns : scope.namespaces.empty() ? std::vector<std::string>{""} : scope.namespaces) {
    caches_[ns] = std::make_unique<kube::WatchCache>(
        client, kube::WatchCache::Options{
                    .resource = kNetworkPolicies,
                    .ns = ns,
                    .label_selector = kJobLabel,
                    .on_error = [](const std::string& problem) { spdlog::warn("{}", problem); }});
  }
}

std::optional<Refusal> NetworkPolicies::keep(const Job& job, Time now) {
  forget_old_looks(now);
  if (!job.problem.empty() || job.is_deleted || job.status.is_finished()) return std::nullopt;
  const bool has_started = job.status.attempt > 0;
  Look& look = looks_[job.uid];
  if (now >= look.next) {
    const std::string trouble = restore(job);
    if (has_started && !trouble.empty() && look.trouble.empty()) warn(job, trouble, now);
    look = {now + (trouble.empty() ? kBetweenPolicyLooks : kBetweenPolicyTries), trouble};
  }
  if (look.trouble.empty() || has_started) return std::nullopt;
  return Refusal{.message = look.trouble, .time = now};
}

std::string NetworkPolicies::restore(const Job& job) {
  const Json wanted = network_policy_object(job, operator_ns_);
  if (is_in_place(job.ns, wanted)) return "";
  try {
    // The cache may lag, or lack its first list.
    std::optional<Json> stored = client_.get(kNetworkPolicies, job.ns, text_at(wanted, "metadata.name"));
    if (!stored) {
      client_.create(kNetworkPolicies, job.ns, wanted);
      return "";
    }
    Json mended = *stored;
    mended["spec"] = wanted["spec"];
    mended["metadata"]["labels"][kJobLabel] = job.name;
    if (mended != *stored) client_.replace(kNetworkPolicies, job.ns, mended);
    return "";
  } catch (const kube::ApiError& error) {
    return std::string("the job's NetworkPolicy cannot be written: ") + error.what() +
           (error.forbidden() ? ". Allow it, or set the chart's networkPolicy.perJob to false" : "");
  }
}

bool NetworkPolicies::is_in_place(const std::string& ns, const Json& wanted) const {
  const auto cache = caches_.find(caches_.contains("") ? "" : ns);
  const auto cached =
      cache == caches_.end() ? nullptr : cache->second->get(ns, text_at(wanted, "metadata.name"));
  return cached && at_path(*cached, "spec") == wanted["spec"];
}

void NetworkPolicies::warn(const Job& job, const std::string& trouble, Time now) {
  spdlog::warn("{}/{}: {}", job.ns, job.name, trouble);
  try {
    client_.create(kEvents, job.ns, event_object(job, {reasons::kNoNetworkPolicy, trouble}, now));
  } catch (const kube::ApiError& error) {
    spdlog::warn("{}/{}: an Event is lost: {}", job.ns, job.name, error.what());
  }
}

void NetworkPolicies::forget_old_looks(Time now) {
  if (now < next_forgetting_) return;
  std::erase_if(looks_, [&](const auto& each) { return now - each.second.next > kForgetLookAfter; });
  next_forgetting_ = now + kForgetLookAfter;
}

}  // namespace deepscale::op
