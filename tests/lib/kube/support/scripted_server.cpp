#include "tests/lib/kube/support/scripted_server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <sstream>

#include "tests/lib/kube/support/support.h"

namespace deepscale::kube {

Listener::Listener() : socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(socket.get(), generic, size) != 0 || listen(socket.get(), 64) != 0 ||
      getsockname(socket.get(), generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot listen on 127.0.0.1");
  }
  port = ntohs(address.sin_port);
}

Reply answer(int code, const std::string& body, const std::string& header) {
  return {"HTTP/1.1 " + std::to_string(code) + " Scripted\r\n" + (header.empty() ? "" : header + "\r\n") +
          "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body};
}

Reply status_answer(int code, const std::string& reason) {
  return answer(
      code,
      to_text({{"kind", "Status"}, {"code", code}, {"reason", reason}, {"message", "it is " + reason}}));
}

Reply hang_up() { return {.then = Reply::Then::kClose}; }

Reply silence() { return {}; }

Reply open_stream(const std::vector<std::string>& chunks) {
  std::ostringstream bytes;
  bytes << "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" << std::hex;
  for (const std::string& chunk : chunks) bytes << chunk.size() << "\r\n" << chunk << "\r\n";
  return {bytes.str()};
}

Reply whole_stream(const std::vector<std::string>& chunks) {
  return {open_stream(chunks).bytes + "0\r\n\r\n"};
}

std::string SeenRequest::header(const std::string& name) const {
  const size_t found = head.find("\r\n" + name + ": ");
  if (found == std::string::npos) return "";
  const size_t start = found + name.size() + 4;
  return head.substr(start, head.find('\r', start) - start);
}

ScriptedServer::ScriptedServer(std::deque<Reply> script)
    : script_(std::move(script)), acceptor_([this] { accept_connections(); }) {}

ScriptedServer::~ScriptedServer() {
  shutdown(listener_.socket.get(), SHUT_RDWR);
  acceptor_.join();
  for (const Descriptor& connection : connections_) shutdown(connection.get(), SHUT_RDWR);
}

Config ScriptedServer::config() const {
  return {.cluster = {.server = {.tls = false, .host = "127.0.0.1", .port = listener_.port}}};
}

std::vector<SeenRequest> ScriptedServer::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

SeenRequest ScriptedServer::await_request(size_t index) const {
  if (!eventually([&] { return requests().size() > index; }))
    throw std::runtime_error("the request never came");
  return requests()[index];
}

void ScriptedServer::accept_connections() {
  for (;;) {
    const int socket = TEMP_FAILURE_RETRY(accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket < 0) return;
    connections_.emplace_back(socket);
    servers_.emplace_back([this, socket, index = servers_.size()] { serve(socket, index); });
  }
}

void ScriptedServer::serve(int socket, size_t connection) {
  for (;;) {
    SeenRequest request{.connection = connection};
    while (!request.head.ends_with("\r\n\r\n")) {
      char byte = 0;
      if (recv(socket, &byte, 1, 0) != 1) return;
      request.head += byte;
    }
    request.line = request.head.substr(0, request.head.find(" HTTP/"));
    request.body.resize(std::stoul("0" + request.header("Content-Length")));
    if (!request.body.empty()) recv(socket, request.body.data(), request.body.size(), MSG_WAITALL);
    const Reply reply = reply_to(std::move(request));
    send(socket, reply.bytes.data(), reply.bytes.size(), MSG_NOSIGNAL);
    if (reply.then == Reply::Then::kClose) shutdown(socket, SHUT_RDWR);
  }
}

Reply ScriptedServer::reply_to(SeenRequest request) {
  const std::scoped_lock lock(mutex_);
  requests_.push_back(std::move(request));
  if (script_.empty()) return silence();
  Reply reply = std::move(script_.front());
  script_.pop_front();
  return reply;
}

}  // namespace deepscale::kube
