#include "lib/kube/credentials.h"

#include "lib/base/error.h"
#include "lib/kube/api_error.h"
#include "lib/kube/exec_plugin.h"
#include "lib/kube/files.h"

namespace deepscale::kube {

Credential Credentials::current(const std::stop_token& stop) {
  const auto held = lock(stop);
  if (is_stale()) renew(stop);
  return credential_;
}

Credential Credentials::after_rejection(const Credential& rejected, const std::stop_token& stop) {
  const auto held = lock(stop);
  if (credential_ == rejected) renew(stop);
  return credential_;
}

// Another thread may hold the lock for as long as its plug-in runs.
std::unique_lock<std::timed_mutex> Credentials::lock(const std::stop_token& stop) {
  std::unique_lock held(mutex_, std::defer_lock);
  while (!held.try_lock_for(std::chrono::milliseconds(50))) {
    if (stop.stop_requested()) throw ApiError(0, "", "the call was cancelled");
  }
  return held;
}

bool Credentials::is_stale() const {
  if (!renewed_at_) return true;
  // In seconds, since the year 9999 overflows the clock's own unit.
  if (config_.exec) return expiry_ && Time(std::chrono::system_clock::now()) >= *expiry_;
  return std::chrono::steady_clock::now() - *renewed_at_ >= options_.token_file_max_age;
}

void Credentials::renew(const std::stop_token& stop) {
  if (config_.exec) {
    IssuedCredential issued = run_exec_plugin(*config_.exec, config_.cluster, options_.exec_timeout, stop);
    credential_ = std::move(issued.credential);
    expiry_ = issued.expiry;
  } else if (!config_.token_file.empty()) {
    try {
      credential_.token = read_word(config_.token_file, "token file");
    } catch (const InputError& error) {
      if (credential_.token.empty()) throw ApiError(0, "", error.what());
      return;  // The file may be in the middle of its rotation, and the last token may still be good.
    }
  }
  renewed_at_ = std::chrono::steady_clock::now();
}

}  // namespace deepscale::kube
