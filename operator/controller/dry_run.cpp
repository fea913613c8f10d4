#include "operator/controller/dry_run.h"

#include <spdlog/spdlog.h>

#include "operator/controller/pod_writer.h"
#include "operator/controller/resources.h"

namespace deepscale::op {
namespace {

constexpr Seconds kBetweenDryRuns{10};

/// Throws ApiError if the server gives no verdict.
std::string refusal_of(Environment& env, const std::string& ns, const Json& pod) {
  try {
    env.create_as_dry_run(kPods, ns, pod);
    return "";
  } catch (const kube::ApiError& error) {
    if (error.code() == 0 || error.code() == 429) throw;
    return error.already_exists() ? "" : refusal_for(error, {}).message;  // the name is looked at last
  }
}

std::string refusal_of_all(Environment& env, const std::string& ns, const Json& pod, int count) {
  std::string refusal = refusal_of(env, ns, pod);
  if (!refusal.empty() || count == 1) return refusal;
  // Only a quota's verdict on such a pod holds for the job; a LimitRange's does not.
  refusal = refusal_of(env, ns, as_large_as(count, pod));
  return refusal.starts_with("exceeded quota") ? refusal : "";
}

}  // namespace

bool DryRun::ask(const Job& job, const DryRunRequest& request, Time now) {
  if (answer_.valid() || now - asked_ < kBetweenDryRuns) return false;
  asked_ = now;
  is_answer_wanted_ = true;
  const auto call = std::make_shared<std::packaged_task<std::string()>>(
      [&env = env_, ns = job.ns, pod = pod_object(job, request.pod), count = request.count] {
        return refusal_of_all(env, ns, pod, count);
      });
  std::future<std::string> answer = call->get_future();
  task_ = env_.start([call](const std::stop_token&) { (*call)(); }, false);
  answer_ = std::move(answer);  // not before, since that may throw
  return true;
}

const std::string& DryRun::refusal() {
  if (!answer_.valid() || !task_->ends_within({})) return refusal_;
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
