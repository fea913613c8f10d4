#include "deepscale/distributed/rendezvous.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>
#include <thread>

#include "core/format.h"
#include "formats/files/file.h"

namespace deepscale {
namespace {

using Resolved = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Resolved resolve(const std::string& address, int port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw std::runtime_error(formatted("MASTER_ADDR {}: {}", address, gai_strerror(error)));
  }
  return {found, freeaddrinfo};
}

std::string local_address(const Descriptor& connection) {
  sockaddr_storage local{};
  socklen_t size = sizeof local;
  std::array<char, NI_MAXHOST> text{};
  getsockname(connection.get(), reinterpret_cast<sockaddr*>(&local), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&local), size, text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  return text.data();
}

}  // namespace

int listen_on(const std::string& address, int port) {
  const Resolved place = resolve(address, port);
  const Descriptor listener(socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener.get(), place->ai_addr, place->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw std::system_error(errno, std::generic_category(),
                            formatted("cannot listen on {} port {}", address, port));
  }
  return fcntl(listener.get(), F_DUPFD_CLOEXEC, 0);
}

std::string await_listener(const std::string& address, int port, std::chrono::milliseconds timeout) {
  const Resolved place = resolve(address, port);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    const Descriptor connection(socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(connection.get(), place->ai_addr, place->ai_addrlen) == 0) return local_address(connection);
    if (std::chrono::steady_clock::now() > deadline) {
      throw PeerLost(formatted("cannot reach rank 0 at {} port {}: {}", address, port, std::strerror(errno)));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
}

}  // namespace deepscale
