#include "lib/rpc/http.h"

#include <httplib.h>

#include <thread>

#include "lib/rpc/http_limits.h"

namespace deepscale::rpc {
namespace {

constexpr size_t kServerThreads = 8;
constexpr size_t kMostWaitingRequests = 4096;
constexpr size_t kLargestRequest = 16 << 20;  // an assignment lists every host

}  // namespace

struct HttpServer::Running {
  httplib::Server server;
  std::jthread thread;
};

HttpServer::HttpServer(const std::string& address, int port, Handler handler)
    : running_(std::make_unique<Running>()) {
  httplib::Server& server = running_->server;
  server.new_task_queue = [] {
    return new httplib::ThreadPool(kServerThreads, kServerThreads, kMostWaitingRequests);
  };
  server.set_keep_alive_max_count(1).set_keep_alive_timeout(kTransferTimeout.count());
  server.set_read_timeout(kTransferTimeout).set_write_timeout(kTransferTimeout);
  server.set_payload_max_length(kLargestRequest).set_tcp_nodelay(true);
  // The default, SO_REUSEPORT, would let another process take a share of the calls.
  server.set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  const auto serve = [handler = std::move(handler)](const httplib::Request& request,
                                                    httplib::Response& response) {
    HttpAnswer answer;
    try {
      answer = handler(request.path, request.body);
    } catch (const std::exception&) {
      answer = {400, "malformed request"};
    }
    response.status = answer.status;
    response.set_content(std::move(answer.body), "text/plain");
  };
  server.Get("/:name", serve).Post("/:name", serve);

  port_ = port == 0 ? server.bind_to_any_port(address) : server.bind_to_port(address, port) ? port : -1;
  if (port_ < 0) throw std::runtime_error("cannot listen on " + address + " port " + std::to_string(port));
  running_->thread = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

HttpServer::~HttpServer() { running_->server.stop(); }

std::optional<HttpAnswer> http_post(const std::string& address, int port, const std::string& path,
                                    const std::string& body) {
  httplib::ClientImpl client(address, port);
  client.set_connection_timeout(kConnectTimeout);
  client.set_read_timeout(kTransferTimeout);
  client.set_write_timeout(kTransferTimeout);
  client.set_max_timeout(kConnectTimeout + kTransferTimeout);
  client.set_payload_max_length(kLargestAnswer);
  client.set_tcp_nodelay(true);
  const httplib::Result result = client.Post(path, body, "text/plain");
  if (!result) return std::nullopt;
  return HttpAnswer{result->status, result->body};
}

}  // namespace deepscale::rpc
