#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>

/// The decisions of list-and-watch, apart from its I/O.
namespace deepscale::kube::list_watch {

/// Fetch everything, and replace the cache with it.
struct List {
  bool operator==(const List&) const = default;
};

/// Follow the changes since a version that the cache reflects.
struct Watch {
  std::string resource_version;
  bool operator==(const Watch&) const = default;
};

struct State {
  std::variant<List, Watch> action;
  int setbacks = 0;                    ///< since the last watch that worked
  std::chrono::milliseconds pause{0};  ///< before the action
  bool operator==(const State&) const = default;
};

/// How an action went.
struct Outcome {
  std::string resource_version;   ///< of the list, or of the last event; empty if there was none
  std::optional<int> error_code;  ///< as in ApiError; nothing after a clean end
  std::chrono::milliseconds duration{0};
};

struct Backoff {
  std::chrono::milliseconds first{200};
  std::chrono::milliseconds longest{10'000};
};

State next_state(const State& state, const Outcome& outcome, const Backoff& backoff);

}  // namespace deepscale::kube::list_watch
