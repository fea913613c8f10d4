#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/recovery/policy.h"
#include "lib/rpc/channel.h"

namespace deepscale::rpc {

/// Makes many calls at once from one thread, so that a silent agent costs a socket and holds up nobody.
/// Only `wake` is for other threads.
class Dialer {
 public:
  using Clock = std::chrono::steady_clock;

  /// A listener takes a challenge more than once while it is young, which saves a connection.
  struct Challenge {
    std::string text;
    Clock::time_point asked;
  };

  struct Outcome {
    std::optional<Json> answer;  ///< What `call` would return.
    CallError call_error = CallError::kNone;
    Challenge challenge;  ///< For the next call.
  };

  struct Call {
    Endpoint to;  ///< With an IP address.
    JobIdentity job;
    std::shared_ptr<const std::string> request;  ///< JSON.
    Challenge challenge;                         ///< That of the last call to this pod, if any.
    std::function<void(const Outcome&)> on_end;
  };

  Dialer();
  ~Dialer();

  void start(Call call);

  /// Waits for the calls to get further, at most until then, and runs `on_end` for those that are over.
  void advance(Clock::time_point until);

  /// Ends the current wait, or the next.
  void wake() const;

 private:
  class PendingCall;
  struct PendingCalls;
  std::unique_ptr<PendingCalls> calls_;
};

}  // namespace deepscale::rpc
