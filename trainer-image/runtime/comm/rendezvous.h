#pragma once

// The sockets by which ranks find each other.

#include <chrono>
#include <stdexcept>
#include <string>

#include "lib/storage/file.h"

namespace deepscale {

/// A collective failed because of some other rank.
class PeerLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Where rank 0 listens, and the key that it asks for.
struct MeetingPoint {
  std::string address;
  int port = 0;
  std::string key;
};

/// On that address alone. With port 0, on any that is free.
Descriptor listen_on(const MeetingPoint& point);

/// Waits until something listens there, and returns a connection to it. Throws PeerLost.
Descriptor await_listener(const MeetingPoint& point, std::chrono::milliseconds timeout, int its_rank = 0);

/// The address by which this host reaches the other end. It needs no DNS.
std::string local_address(const Descriptor& connection);
int local_port(const Descriptor& connection);

/// Where Gloo listens too: on the first interface in GLOO_SOCKET_IFNAME, or else on `known`. Without that, on
/// the address of the host's name, if it has one.
std::string listening_address(const std::string& known);

/// Returns false if the connection is broken.
bool send_all(const Descriptor& connection, std::string_view bytes);

// A connection begins with a challenge from each side. The client answers with its proof, and then the
// server. So the key never travels, and a recorded answer is of no use.
inline constexpr size_t kChallengeSize = 32;
inline constexpr size_t kProofSize = 40;

enum class Side { kServer, kClient };

std::string new_challenge();
/// That this side holds the key. `challenges` are the server's and then the client's.
std::string proof_of(Side side, const std::string& key, const std::string& challenges);

}  // namespace deepscale
