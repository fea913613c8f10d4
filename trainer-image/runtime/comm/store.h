#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "trainer-image/runtime/comm/rendezvous.h"

namespace deepscale {

/// A client of the StoreServer there, for any thread. This and its calls throw PeerLost: if the server is
/// gone, does not hold the key, or has no answer within `timeout`.
c10::intrusive_ptr<c10d::Store> connect_to_store(const MeetingPoint& point,
                                                 std::chrono::milliseconds timeout);

}  // namespace deepscale
