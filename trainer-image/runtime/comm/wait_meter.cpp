#include "trainer-image/runtime/comm/wait_meter.h"

namespace deepscale {

c10::Event WaitMeter::mark() const {
  c10::Event event(device_.type(), c10::EventFlag::BACKEND_DEFAULT);  // the other flag turns timing off
  event.record(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_));
  return event;
}

void WaitMeter::start() {
  const std::scoped_lock lock(mutex_);
  is_started_ = true;
  total_ = {};
  marks_.clear();
}

void WaitMeter::time(const std::function<void()>& wait) {
  const std::scoped_lock lock(mutex_);
  if (is_started_ && !device_.is_cpu()) {
    c10::Event before = mark();
    wait();
    marks_.emplace_back(std::move(before), mark());
    return;
  }
  const auto began = std::chrono::steady_clock::now();
  wait();
  total_ += std::chrono::steady_clock::now() - began;
}

Seconds WaitMeter::stop() {
  const std::scoped_lock lock(mutex_);
  is_started_ = false;
  for (const auto& [before, after] : marks_) {
    after.synchronize();
    total_ += Seconds(before.elapsedTime(after) / 1000);
  }
  marks_.clear();
  return total_;
}

}  // namespace deepscale
