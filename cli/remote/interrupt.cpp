#include "cli/remote/interrupt.h"

#include <condition_variable>
#include <csignal>

namespace deepscale::jobs {

Interrupt::Interrupt()
    : waiter_({SIGINT, SIGTERM, SIGHUP}), listener_([this](const std::stop_token& done) {
        while (waiter_.wait({}, std::chrono::hours(1)).empty()) {
          if (done.stop_requested()) return;
        }
        source_.request_stop();
        waiter_.wait({}, std::chrono::seconds(10));
        if (!done.stop_requested()) std::_Exit(kExitInterrupted);
      }) {}

Interrupt::~Interrupt() {
  listener_.request_stop();
  waiter_.wake();
}

void Interrupt::check() const {
  if (source_.stop_requested()) throw Interrupted();
}

void Interrupt::sleep(Seconds duration) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, token(), duration, [] { return false; });
  check();
}

}  // namespace deepscale::jobs
