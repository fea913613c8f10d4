#pragma once

// What the command line and `deepscale-agent volume` say to each other. docs/architecture.md has the setting.

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>

#include "lib/base/json.h"

namespace deepscale::volume {

/// A request, whose head names its `verb`, or an answer. Texts in the head may hold any bytes.
struct Message {
  Json head;
  std::string data;
};

/// Files that answer requests, on this machine or in a pod. For one thread at a time.
class Volume {
 public:
  virtual ~Volume() = default;

  /// Throws InputError if the request was refused, and Disconnected if no answer came.
  virtual Message call(const Message& request) = 0;
};

class Disconnected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Both throw Disconnected if no byte moves for `patience`, or if the other end is closed or speaks another
/// language. Ignore SIGPIPE before you send.
void send_message(int descriptor, const Message& message, std::chrono::milliseconds patience);
Message receive_message(int descriptor, std::chrono::milliseconds patience);

}  // namespace deepscale::volume
