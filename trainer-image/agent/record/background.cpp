#include "trainer-image/agent/record/background.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace deepscale::agent {

struct Background::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  int64_t requested = 0;
  int64_t served = 0;
  bool is_stopped = false;
};

Background::Background(Round round, std::chrono::milliseconds pause) : shared_(std::make_shared<Shared>()) {
  std::thread([shared = shared_, round = std::move(round), pause] {
    std::unique_lock lock(shared->mutex);
    while (!shared->is_stopped) {
      const int64_t requested = shared->requested;
      lock.unlock();
      const bool has_more = round();
      lock.lock();
      if (has_more) continue;
      shared->served = requested;
      shared->changed.notify_all();
      shared->changed.wait_for(lock, pause,
                               [&] { return shared->is_stopped || shared->requested > requested; });
    }
  }).detach();
}

Background::~Background() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->is_stopped = true;
  shared_->changed.notify_all();
}

void Background::wake() const { await_idle({}); }

void Background::await_idle(std::chrono::milliseconds timeout) const {
  std::unique_lock lock(shared_->mutex);
  const int64_t request = ++shared_->requested;
  shared_->changed.notify_all();
  if (timeout.count() > 0)
    shared_->changed.wait_for(lock, timeout, [&] { return shared_->served >= request; });
}

}  // namespace deepscale::agent
