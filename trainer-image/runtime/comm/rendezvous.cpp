#include "trainer-image/runtime/comm/rendezvous.h"

#include <c10/util/hash.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <memory>
#include <random>
#include <thread>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "trainer-image/runtime/device/environment.h"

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

/// A server's connections inherit that it sends at once.
Descriptor prompt_socket(int family, int flags = 0) {
  Descriptor made(socket(family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  const int on = 1;
  setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return made;
}

/// The address and the port.
std::pair<std::string, std::string> numbers_of(const sockaddr* place) {
  std::array<char, NI_MAXHOST> address{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(place, place->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6), address.data(),
              address.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {address.data(), port.data()};
}

std::pair<std::string, std::string> local_end(const Descriptor& connection) {
  sockaddr_storage local{};
  socklen_t size = sizeof local;
  getsockname(connection.get(), reinterpret_cast<sockaddr*>(&local), &size);
  return numbers_of(reinterpret_cast<sockaddr*>(&local));
}

std::string address_of_interface(const std::string& name) {
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> all(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr == nullptr ? AF_UNSPEC : each->ifa_addr->sa_family;
    if (each->ifa_name == name && (family == AF_INET || family == AF_INET6))
      return numbers_of(each->ifa_addr).first;
  }
  throw InputError("GLOO_SOCKET_IFNAME: this machine has no network interface '" + name +
                   "'. Correct the variable, or unset it");
}

}  // namespace

std::string local_address(const Descriptor& connection) { return local_end(connection).first; }

int local_port(const Descriptor& connection) { return std::stoi(local_end(connection).second); }

std::string listening_address(const std::string& known) {
  if (const std::string names = variable("GLOO_SOCKET_IFNAME"); !names.empty())
    return address_of_interface(names.substr(0, names.find(',')));
  if (!known.empty()) return known;
  std::array<char, NI_MAXHOST> host{};
  gethostname(host.data(), host.size() - 1);
  try {
    return local_address(listen_on({host.data()}));
  } catch (const std::runtime_error&) {
    return "127.0.0.1";
  }
}

Descriptor listen_on(const MeetingPoint& point) {
  const Resolved place = resolve(point.address, point.port);
  Descriptor listener = prompt_socket(place->ai_family, SOCK_NONBLOCK);
  const int on = 1;
  if (setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener.get(), place->ai_addr, place->ai_addrlen) != 0 ||
      listen(listener.get(), INT_MAX) != 0) {  // as many as the kernel allows
    throw std::system_error(errno, std::generic_category(),
                            formatted("cannot listen on {} port {}", point.address, point.port));
  }
  return listener;
}

Descriptor await_listener(const MeetingPoint& point, std::chrono::milliseconds timeout, int its_rank) {
  const Resolved place = resolve(point.address, point.port);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    Descriptor connection = prompt_socket(place->ai_family);
    if (connect(connection.get(), place->ai_addr, place->ai_addrlen) == 0) return connection;
    if (std::chrono::steady_clock::now() >= deadline) {
      throw PeerLost(formatted("cannot reach rank {} at {} port {}: {}", its_rank, point.address, point.port,
                               std::strerror(errno)));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
}

bool send_all(const Descriptor& connection, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

std::string new_challenge() {
  std::random_device source("/dev/urandom");
  std::string challenge;
  while (challenge.size() < kChallengeSize) challenge += formatted("{:08x}", source());
  return challenge;
}

// Nested as in HMAC, whose strength does not rest on collisions. SHA-1 is the hash that LibTorch brings.
std::string proof_of(Side side, const std::string& key, const std::string& challenges) {
  const auto keyed = [&](const char* use, const std::string& text) {
    return c10::sha1(formatted("{:<64}{}", c10::sha1(use + key).str(), text)).str();
  };
  return keyed("outer ", keyed("inner ", (side == Side::kServer ? "server " : "client ") + challenges));
}

}  // namespace deepscale
