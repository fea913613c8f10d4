#pragma once

#include <thread>

#include "lib/base/json.h"
#include "trainer-image/runtime/comm/rendezvous.h"

namespace deepscale {

/// Keeps the values by which the ranks tell each other their addresses. Unlike c10d's TCPStore, it serves
/// only those who prove that they hold the key.
///
/// A request is [verb, key, arguments...], with the verbs of c10d's Store, and has one answer. That to `get`
/// comes once the key has a value.
class StoreServer {
 public:
  /// Each of the `ranks` keeps a connection, so it raises the process's limit on descriptors by as many.
  explicit StoreServer(const MeetingPoint& point, int ranks = 0);

 private:
  std::jthread thread_;
};

/// A message as it travels: its size in four bytes, and then CBOR.
std::string framed(const Json& message);

/// Takes the first message off the front, if it is all there.
std::optional<Json> take_frame(std::string& received);

}  // namespace deepscale
