#include "operator/controller/dry_run.h"

#include <spdlog/spdlog.h>

#include "operator/controller/pod_writer.h"
#include "operator/controller/resources.h"

namespace deepscale::op {
namespace {

constexpr Seconds kBetweenTrials{10};

/// Throws ApiError if the server gives no verdict.
std::string objection_to(kube::Client& client, const std::string& ns, const Json& pod) {
  try {
    client.create_as_dry_run(kPods, ns, pod);
    return "";
  } catch (const kube::ApiError& error) {
    if (error.code() == 0 || error.code() == 429) throw;
    return error.already_exists() ? "" : refusal_for(error, {}).message;  // the name is looked at last
  }
}

std::string objection_to_all(kube::Client& client, const std::string& ns, const Json& pod, int count) {
  std::string objection = objection_to(client, ns, pod);
  if (!objection.empty() || count == 1) return objection;
  // Only a quota's verdict on such a pod holds for the job; a LimitRange's does not.
  objection = objection_to(client, ns, as_large_as(count, pod));
  return objection.starts_with("exceeded quota") ? objection : "";
}

}  // namespace

bool DryRun::ask(const Job& job, const Trial& trial, Time now) {
  if (answer_.valid() || now - asked_ < kBetweenTrials) return false;
  asked_ = now;
  is_answer_wanted_ = true;
  answer_ = std::async(std::launch::async, objection_to_all, std::ref(client_), job.ns,
                       pod_object(job, trial.pod), trial.count);
  return true;
}

const std::string& DryRun::objection() {
  if (!answer_.valid() || answer_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return objection_;
  try {
    std::string answer = answer_.get();
    if (is_answer_wanted_) objection_ = std::move(answer);
  } catch (const kube::ApiError& error) {
    spdlog::warn("a dry run got no verdict: {}", error.what());
  }
  return objection_;
}

void DryRun::forget() {
  objection_.clear();
  is_answer_wanted_ = false;
}

}  // namespace deepscale::op
