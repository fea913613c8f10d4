#pragma once

// Calls between the operator and agents, and among a job's agents.
//
// A caller first fetches a challenge, then sends its request with that challenge, a nonce, the job and the
// pod that it means, all signed with the job's key. A listener takes only its own recent challenges and
// each nonce once, so no call can be replayed, and no clocks need agree. The answer is signed over the
// same nonce and pod. Nothing is encrypted.

#include <chrono>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "lib/recovery/agent_protocol.h"
#include "lib/rpc/http.h"

namespace deepscale::rpc {

struct JobIdentity {
  std::string uid;
  std::string key;
};

/// Nothing, unless the very pod that `to` names answered with the job's key.
std::optional<Json> call(const Endpoint& to, const JobIdentity& job, const Json& request);

/// The body of a POST to /call. Exposed for tests.
std::string seal_call(const JobIdentity& job, const std::string& pod_uid, const std::string& challenge,
                      const std::string& nonce, const Json& request);

/// Issues challenges, and remembers the nonces used with those that have not expired. Thread-safe.
class ReplayGuard {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kChallengeLife{10};

  ReplayGuard();

  std::string challenge(Clock::time_point now) const;
  bool admit(const std::string& challenge, const std::string& nonce, Clock::time_point now);

 private:
  std::string instance_;
  std::mutex mutex_;
  std::set<std::string> nonces_;
  std::deque<std::pair<Clock::time_point, std::string>> by_age_;
};

/// Takes calls for as long as it lives. The functions run on its threads.
class Listener {
 public:
  using KeyOf = std::function<std::optional<std::string>(const std::string& job_uid)>;
  using Handler = std::function<Json(const std::string& job_uid, const Json& request)>;

  /// It answers only calls to `self.pod_uid`. Port 0 takes a free one.
  Listener(const Endpoint& self, KeyOf key_of, Handler handler);

  int port() const { return server_.port(); }

 private:
  HttpAnswer answer(const std::string& body);

  std::string pod_uid_;
  KeyOf key_of_;
  Handler handler_;
  ReplayGuard guard_;
  HttpServer server_;
};

}  // namespace deepscale::rpc
