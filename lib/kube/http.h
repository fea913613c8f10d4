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

/// The connection once the server has switched to another protocol.
class Wire {
 public:
  virtual ~Wire() = default;

  /// Both move every byte, or return false.
  virtual bool read(char* into, size_t size) = 0;
  virtual bool write(std::string_view bytes) = 0;
  /// To wait for something to read, poll `socket()` unless `has_buffered()`.
  virtual int socket() const = 0;
  virtual bool has_buffered() const = 0;
};

/// Asks for a WebSocket. The request lasts as long as `converse`, and ends with what that throws.
struct Upgrade {
  std::string subprotocol;
  std::function<void(Wire&)> converse;
};

struct Request {
  std::string method = "GET";
  std::string target;  ///< path and query, already escaped
  std::string body;
  std::string content_type = "application/json";
  std::string accept = "application/json";
  std::optional<Stream> stream;
  std::optional<Upgrade> upgrade;
  std::stop_token stop;  ///< ends the request at once, whatever it is waiting for

  bool lasts() const { return stream || upgrade; }
};

struct Response {
  int code = 0;      ///< 0 if no whole answer arrived
  std::string body;  ///< with code 0, the cause
  std::optional<std::chrono::seconds> retry_after;
  bool connection_broke = false;  ///< it was open, and closed before the deadline

  bool ok() const { return code == 101 || (code >= 200 && code < 300); }
};

}  // namespace deepscale::kube
