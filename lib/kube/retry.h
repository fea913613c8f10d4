#pragma once

#include <chrono>
#include <optional>
#include <stop_token>

#include "lib/kube/http.h"

namespace deepscale::kube {

/// How long to wait before repeating a failed request, or nothing if it must not be repeated. `retries`
/// counts the repeats so far, and `wait_left` is what remains of the call's allowance for pauses.
std::optional<std::chrono::milliseconds> retry_delay(const Request& request, const Response& response,
                                                     int retries, std::chrono::milliseconds wait_left);

/// Sleeps, unless or until a stop is requested.
void pause(std::chrono::milliseconds duration, const std::stop_token& stop);

}  // namespace deepscale::kube
