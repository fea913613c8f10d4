#include "lib/rpc/connect.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/rpc/http_limits.h"

namespace deepscale::rpc {

Connecting begin_to_connect(const std::string& address, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0)
    return {Descriptor(), EINVAL};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> peer(found, freeaddrinfo);
  Descriptor opened(socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(opened.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (connect(opened.get(), peer->ai_addr, peer->ai_addrlen) != 0 && errno != EINPROGRESS)
    return {Descriptor(), errno};
  return {std::move(opened)};
}

bool is_any_within_reach(const std::vector<Endpoint>& endpoints) {
  const auto deadline = std::chrono::steady_clock::now() + kConnectTimeout;
  std::vector<Connecting> tries;
  std::vector<pollfd> awaited;
  for (const Endpoint& endpoint : endpoints) {
    const Connecting& each = tries.emplace_back(begin_to_connect(endpoint.address, endpoint.port));
    if (each.error == ECONNREFUSED) return true;
    if (each.socket) awaited.push_back({each.socket.get(), POLLOUT, 0});
  }
  while (!awaited.empty()) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (poll(awaited.data(), awaited.size(), std::max(0, static_cast<int>(left.count()))) == 0) break;
    for (const pollfd& each : awaited) {
      int error = 0;
      socklen_t size = sizeof error;
      if (each.revents == 0 || getsockopt(each.fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0) continue;
      if (error == 0 || error == ECONNREFUSED) return true;
    }
    std::erase_if(awaited, [](const pollfd& each) { return each.revents != 0; });
  }
  return false;
}

}  // namespace deepscale::rpc
