#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace deepscale::kube {

/// Takes the body of a successful answer piece by piece. What on_data throws ends the request.
struct Stream {
  std::function<void(std::string_view)> on_data;
  std::chrono::milliseconds timeout;  ///< in place of the usual request timeout
};

struct Request {
  std::string method = "GET";
  std::string target;  ///< path and query, already escaped
  std::string body;
  std::string content_type = "application/json";
  std::optional<Stream> stream;
  std::stop_token stop;  ///< ends the request at once, whatever it is waiting for
};

struct Response {
  int code = 0;      ///< 0 if no whole answer arrived
  std::string body;  ///< with code 0, the cause
  std::optional<std::chrono::seconds> retry_after;
  bool connection_broke = false;  ///< it was open, and closed before the deadline

  bool ok() const { return code >= 200 && code < 300; }
};

}  // namespace deepscale::kube
