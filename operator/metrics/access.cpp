#include "operator/metrics/access.h"

#include <spdlog/spdlog.h>

#include "lib/base/text.h"
#include "lib/rpc/signing.h"

namespace deepscale::op {
namespace {

constexpr std::chrono::seconds kRememberAllowed{60};
constexpr std::chrono::seconds kRememberRefused{30};
// Anybody can make up tokens, and so refusals.
constexpr size_t kMostVerdicts = 4096;

std::string bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return "";
  return std::string(authorization.substr(kScheme.size()));
}

}  // namespace

MetricsAccess::MetricsAccess(kube::Client& client) : client_(client), digest_key_(rpc::random_hex(32)) {}

Access MetricsAccess::judge(std::string_view authorization, Clock::time_point now) {
  const std::string token = bearer_token(authorization);
  if (token.empty()) return Access::kUnauthenticated;
  const std::string digest = rpc::sign(digest_key_, token);
  {
    const std::scoped_lock lock(mutex_);
    const auto known = verdicts_.find(digest);
    if (known != verdicts_.end() && now < known->second.expires) return known->second.access;
  }
  try {
    const Access access = review(token);
    remember(digest, access, now);
    return access;
  } catch (const kube::ApiError& error) {
    spdlog::warn("cannot tell who asks for the metrics: {}", error.what());
    return Access::kUndecided;
  }
}

Access MetricsAccess::review(const std::string& token) {
  const auto ask = [&](const std::string& version, const char* kind, Json spec) {
    const Json review = {{"apiVersion", version}, {"kind", kind}, {"spec", std::move(spec)}};
    return at_path(client_.create({version, lower_case(kind) + "s"}, "", review), "status");
  };
  const Json identity = ask("authentication.k8s.io/v1", "TokenReview", {{"token", token}});
  if (!flag_at(identity, "authenticated")) return Access::kUnauthenticated;
  Json question = {{"user", text_at(identity, "user.username")},
                   {"nonResourceAttributes", {{"path", "/metrics"}, {"verb", "get"}}}};
  for (const std::string field : {"uid", "groups", "extra"}) {
    if (const Json& value = at_path(identity, "user." + field); !value.is_null()) question[field] = value;
  }
  const Json answer = ask("authorization.k8s.io/v1", "SubjectAccessReview", std::move(question));
  return flag_at(answer, "allowed") ? Access::kAllowed : Access::kForbidden;
}

void MetricsAccess::remember(const std::string& digest, Access access, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  if (verdicts_.size() >= kMostVerdicts) {
    std::erase_if(verdicts_, [&](const auto& each) {
      return each.second.access != Access::kAllowed || now >= each.second.expires;
    });
  }
  verdicts_[digest] = {access, now + (access == Access::kAllowed ? kRememberAllowed : kRememberRefused)};
}

}  // namespace deepscale::op
