#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace deepscale {

/// Lets a program give up waiting for other ranks, as at Ctrl-C. The ranks are then out of step for good, so
/// every later transfer throws the same. Thread-safe.
class Interruption {
 public:
  /// `check` throws to end a wait. It is called ten times a second, and only on the thread that makes this.
  explicit Interruption(std::function<void()> check) : check_(std::move(check)) {}

  /// Calls `block`, which may be left running, and so must own all that it uses.
  void wait(std::function<void()> block);

  /// For a caller that waits by itself, and can stop: throws if it should.
  void check();

  /// Gives up for a cause of the caller's own. The first cause stays.
  void give_up(const std::exception_ptr& cause);
  bool has_given_up() const;
  void throw_if_given_up() const;

 private:
  std::function<void()> check_;
  std::thread::id thread_ = std::this_thread::get_id();
  mutable std::mutex mutex_;
  std::exception_ptr cause_;
};

}  // namespace deepscale
