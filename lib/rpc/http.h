#pragma once

// Plain HTTP with tight deadlines and one request on each connection.

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace deepscale::rpc {

struct HttpAnswer {
  int status = 200;
  std::string body;
};

/// Answers GET and POST from a small pool of threads, for as long as it lives.
class HttpServer {
 public:
  /// If it throws, the caller gets status 400.
  using Handler = std::function<HttpAnswer(const std::string& path, const std::string& body)>;

  /// Port 0 takes a free one. Throws std::runtime_error if it cannot listen.
  HttpServer(const std::string& address, int port, Handler handler);
  ~HttpServer();

  int port() const { return port_; }

 private:
  struct Running;
  std::unique_ptr<Running> running_;
  int port_ = 0;
};

/// Nothing, if no whole answer came within a few seconds.
std::optional<HttpAnswer> http_post(const std::string& address, int port, const std::string& path,
                                    const std::string& body);

}  // namespace deepscale::rpc
