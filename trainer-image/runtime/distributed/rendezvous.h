#pragma once

// The sockets by which ranks find each other.

#include <chrono>
#include <stdexcept>
#include <string>

namespace deepscale {

/// A collective failed because of some other rank.
class PeerLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A socket that listens on that address alone, where c10d by itself would listen on all. The caller owns it.
int listen_on(const std::string& address, int port);

/// Waits until something listens there, and returns the address of this host that reaches it. That address
/// needs no DNS, and asking often starts sooner than c10d's back-off would. Throws PeerLost.
std::string await_listener(const std::string& address, int port, std::chrono::milliseconds timeout);

}  // namespace deepscale
