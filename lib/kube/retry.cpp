#include "lib/kube/retry.h"

#include <condition_variable>
#include <mutex>

namespace deepscale::kube {

std::optional<std::chrono::milliseconds> retry_delay(const Request& request, const Response& response,
                                                     int retries, std::chrono::milliseconds wait_left) {
  constexpr int kMaxRetries = 10;
  constexpr int kMaxRetriesAfterBreak = 3;
  std::optional<std::chrono::milliseconds> delay;
  if (response.connection_broke) {
    // A write may have been applied, and a stream may have delivered part of its data.
    const bool repeatable = request.method == "GET" && !request.lasts();
    if (repeatable && retries < kMaxRetriesAfterBreak) delay = std::chrono::milliseconds(100) * retries;
  } else if ((response.code == 429 || response.code >= 500) && retries < kMaxRetries) {
    delay = response.retry_after;
  }
  return delay <= wait_left ? delay : std::nullopt;
}

void pause(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

}  // namespace deepscale::kube
