#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "lib/kube/client.h"

namespace deepscale::op {

/// Each is the HTTP status of the answer.
enum class Access { kAllowed = 200, kUnauthenticated = 401, kForbidden = 403, kUndecided = 500 };

/// Asks the API server whose a bearer token is, and whether that user may `get` the URL /metrics. It
/// remembers a yes for a minute and a no for half of one. Safe to share between threads.
class MetricsAccess {
 public:
  using Clock = std::chrono::steady_clock;

  explicit MetricsAccess(kube::Client& client);

  /// `authorization` is the request's header of that name, or empty.
  Access judge(std::string_view authorization, Clock::time_point now);

 private:
  struct Verdict {
    Access access;
    Clock::time_point expires;
  };

  Access review(const std::string& token);
  void remember(const std::string& digest, Access access, Clock::time_point now);

  kube::Client& client_;
  const std::string digest_key_;
  std::mutex mutex_;
  std::map<std::string, Verdict> verdicts_;  // by a digest, so that no token is kept
};

}  // namespace deepscale::op
