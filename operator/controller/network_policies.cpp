#include "operator/controller/network_policies.h"

#include <spdlog/spdlog.h>

#include "operator/controller/resources.h"
#include "operator/resources/network_policy.h"

namespace deepscale::op {
namespace {

constexpr Seconds kBetweenPolicyLooks{1};
constexpr Seconds kBetweenLooksPerJob{0.05};
constexpr Seconds kBetweenPolicyTries{5};

/// Returns why it could not, or "".
std::string write_policy(kube::Client& client, const std::string& ns, const Json& wanted) {
  try {
    // The cache may lag, or lack its first list.
    const std::optional<Json> stored = client.get(kNetworkPolicies, ns, text_at(wanted, "metadata.name"));
    if (!stored) {
      client.create(kNetworkPolicies, ns, wanted);
    } else if (const Json mended = mended_policy(*stored, wanted); mended != *stored) {
      client.replace(kNetworkPolicies, ns, mended);
    }
    return "";
  } catch (const kube::ApiError& error) {
    if (error.conflict()) return "";  // the garbage collector writes it too, and the next look tries again
    return std::string("the job's NetworkPolicy cannot be written: ") + error.what() +
           (error.forbidden() ? ". Allow it, or set the chart's networkPolicy.perJob to false" : "");
  }
}

void warn(kube::Client& client, const Job& job, const std::string& trouble, Time now) {
  try {
    client.create(kEvents, job.ns, event_object(job, {reasons::kNoNetworkPolicy, trouble}, now));
  } catch (const kube::ApiError& error) {
    spdlog::warn("{}/{}: an Event is lost: {}", job.ns, job.name, error.what());
  }
}

}  // namespace

NetworkPolicies::NetworkPolicies(kube::Client& client, const Scope& scope, std::string operator_ns,
                                 const ClusterState& state, Environment& env)
    : client_(client), operator_ns_(std::move(operator_ns)), state_(state), env_(env) {
  for (const std::string& ns : scope.namespaces.empty() ? std::vector<std::string>{""} : scope.namespaces) {
    caches_[ns] = std::make_unique<kube::WatchCache>(
        client, kube::WatchCache::Options{
                    .resource = kNetworkPolicies,
                    .ns = ns,
                    .label_selector = kJobLabel,
                    .on_change =
                        [this, &env](const Json* before, const Json* after) {
                          const Json& policy = after == nullptr ? *before : *after;
                          const std::scoped_lock lock(mutex_);
                          if (before != nullptr)
                            changed_.emplace(text_at(policy, "metadata.namespace"),
                                             entry_at(policy, "metadata.labels", kJobLabel));
                          if (after == nullptr) env.wake();
                        },
                    .on_error = [](const std::string& problem) { spdlog::warn("{}", problem); }});
  }
}

Preparation NetworkPolicies::keep(const Job& job, Time now) {
  if (!job.problem.empty() || job.is_deleted || job.status.is_finished()) return {};
  const bool has_started = job.status.attempt > 0;
  Look& look = looks_[job.uid];
  if (follow(look) && now >= look.next && now >= look.next_if_unchanged) {
    look.next_if_unchanged = now + state_.job_count() * kBetweenLooksPerJob;
    look.ns = job.ns;
    look.job_name = job.name;
    look.policy = network_policy_object(job, operator_ns_);
    for (const Json& pod : pods_as_owners(job.uid, state_.pods_of(job)))
      look.policy["metadata"]["ownerReferences"].push_back(pod);
    restore(look, has_started ? &job : nullptr);
  }
  if (has_started) return {};
  if (!look.has_result) return {true, look.call->is_fresh(env_)};
  return look.trouble.empty() ? Preparation()
                              : Preparation{.refusal = Refusal{.message = look.trouble, .time = now}};
}

void NetworkPolicies::keep_for_deleted_jobs(Time now) {
  hasten_changed();
  for (auto each = looks_.begin(); each != looks_.end();) {
    auto& [uid, look] = *each;
    const Job* job = state_.find_job(uid);
    if ((job == nullptr || job->is_deleted) && follow(look) && (look.trouble.empty() || now >= look.next)) {
      Json owners = pods_as_owners(uid, state_.pods_of(look.ns, look.job_name));
      if (owners.empty()) {
        each = looks_.erase(each);
        continue;
      }
      look.policy["metadata"]["ownerReferences"] = std::move(owners);
      restore(look, nullptr);
    }
    ++each;
  }
}

void NetworkPolicies::hasten_changed() {
  const std::scoped_lock lock(mutex_);
  if (changed_.empty()) return;
  for (auto& [uid, look] : looks_) {
    if (changed_.contains({look.ns, look.job_name})) look.next_if_unchanged = {};
  }
  changed_.clear();
}

bool NetworkPolicies::follow(Look& look) {
  if (look.call && look.call->ends_within({})) std::exchange(look.call, nullptr)->conclude();
  return !look.call;
}

void NetworkPolicies::restore(Look& look, const Job* to_warn) {
  const auto conclude = [this, &look](const std::string& trouble) {
    if (!trouble.empty() && look.trouble.empty()) spdlog::warn("{}/{}: {}", look.ns, look.job_name, trouble);
    look.has_result = true;
    look.trouble = trouble;
    look.next = env_.now() + (trouble.empty() ? kBetweenPolicyLooks : kBetweenPolicyTries);
    if (!trouble.empty()) look.next_if_unchanged = {};
  };
  if (is_in_place(look.ns, look.policy)) return conclude("");
  const auto job = to_warn != nullptr && look.trouble.empty() ? std::optional(*to_warn) : std::nullopt;
  const auto write = [&client = client_, ns = look.ns, wanted = look.policy, job, now = env_.now()] {
    std::string trouble = write_policy(client, ns, wanted);
    if (job && !trouble.empty()) warn(client, *job, trouble, now);
    return trouble;
  };
  look.call = std::make_unique<Call>(env_, write, conclude);
}

bool NetworkPolicies::is_in_place(const std::string& ns, const Json& wanted) const {
  const auto cache = caches_.find(caches_.contains("") ? "" : ns);
  const auto cached =
      cache == caches_.end() ? nullptr : cache->second->get(ns, text_at(wanted, "metadata.name"));
  return cached && mended_policy(*cached, wanted) == *cached;
}

}  // namespace deepscale::op
