#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <stop_token>

#include "lib/base/clock.h"
#include "lib/kube/client_options.h"
#include "lib/kube/config.h"

namespace deepscale::kube {

/// Keeps the credential fresh: reads the token file again once it is old, and runs the plug-in again once
/// its answer has expired. Safe to share between threads. Its arguments must outlive it.
class Credentials {
 public:
  Credentials(const Config& config, const ClientOptions& options)
      : config_(config), options_(options), credential_(config.credential) {}

  /// Throws ApiError with code 0 if none can be had.
  Credential current(const std::stop_token& stop);

  /// The same after the server refused `rejected`. Many threads refused at once cause one renewal.
  Credential after_rejection(const Credential& rejected, const std::stop_token& stop);

 private:
  std::unique_lock<std::timed_mutex> lock(const std::stop_token& stop);
  bool is_stale() const;
  void renew(const std::stop_token& stop);

  const Config& config_;
  const ClientOptions& options_;
  std::timed_mutex mutex_;
  Credential credential_;
  std::optional<std::chrono::steady_clock::time_point> renewed_at_;
  std::optional<Time> expiry_;
};

}  // namespace deepscale::kube
