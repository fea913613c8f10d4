#include "operator/controller/dry_run.h"

#include <spdlog/spdlog.h>

#include "operator/controller/pod_writer.h"
#include "operator/controller/resources.h"

namespace deepscale::op {
namespace {

constexpr Seconds kBetweenDryRuns{10};

/// Throws ApiError if the server gives no verdict.
std::string refusal_of(kube::Client& client, const std::string& ns, const Json& pod) {
  try {
    client.create_as_dry_run(kPods, ns, pod);
    return "";
  } catch (const kube::ApiError& error) {
    if (error.code() == 0 || error.code() == 429) throw;
    return error.already_exists() ? "" : refusal_for(error, {}).message;  // the name is looked at last
  }
}

std::string refusal_of_all(kube::Client& client, const std::string& ns, const Json& pod, int count) {
  std::string refusal = refusal_of(client, ns, pod);
  if (!refusal.empty() || count == 1) return refusal;
  // Only a quota's verdict on such a pod holds for the job; a LimitRange's does not.
  refusal = refusal_of(client, ns, as_large_as(count, pod));
  return refusal.starts_with("exceeded quota") ? refusal : "";
}

}  // namespace

bool DryRun::ask(const Job& job, const DryRunRequest& request, Time now) {
  if (answer_.valid() || now - asked_ < kBetweenDryRuns) return false;
  asked_ = now;
  is_answer_wanted_ = true;
  answer_ = std::async(std::launch::async, refusal_of_all, std::ref(client_), job.ns,
                       pod_object(job, request.pod), request.count);
  return true;
}

const std::string& DryRun::refusal() {
  if (!answer_.valid() || answer_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return refusal_;
  try {
    std::string answer = answer_.get();
    if (is_answer_wanted_) refusal_ = std::move(answer);
  } catch (const kube::ApiError& error) {
    spdlog::warn("a dry run got no verdict: {}", error.what());
  }
  return refusal_;
}

void DryRun::forget() {
  refusal_.clear();
  is_answer_wanted_ = false;
}

}  // namespace deepscale::op
