#include "trainer-image/runtime/comm/interruption.h"

#include <future>

namespace deepscale {

// Gloo has no wait that a signal ends, and one that times out closes the connection.
void Interruption::wait(std::function<void()> block) {
  throw_if_given_up();
  if (std::this_thread::get_id() != thread_) return block();
  std::packaged_task<void()> task(std::move(block));
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  while (done.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) check();
  done.get();
}

void Interruption::check() {
  throw_if_given_up();
  try {
    if (std::this_thread::get_id() == thread_) check_();
  } catch (...) {
    give_up(std::current_exception());
    throw;
  }
}

void Interruption::give_up(const std::exception_ptr& cause) {
  const std::scoped_lock lock(mutex_);
  if (!cause_) cause_ = cause;
}

bool Interruption::has_given_up() const {
  const std::scoped_lock lock(mutex_);
  return cause_ != nullptr;
}

void Interruption::throw_if_given_up() const {
  const std::scoped_lock lock(mutex_);
  if (cause_) std::rethrow_exception(cause_);
}

}  // namespace deepscale
