#include "lib/formats/tensors/prefetcher.h"

#include <mutex>

namespace deepscale {

void Prefetcher::add(TrainingData::Sample sample) {
  constexpr size_t kThreads = 48;
  if (!sample.file->tokens().is_remote()) return;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(sample);
  added_.notify_one();
  if (threads_.size() < kThreads) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void Prefetcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (added_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    const auto [file, index] = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    std::vector<int64_t> values(file->sequence_length() + 1);
    try {
      file->read(index, values, values);
      file->read_positions(index, values);
    } catch (const std::exception&) {
      values.clear();  // whoever needs the sample meets the fault again
    }
    lock.lock();
  }
}

}  // namespace deepscale
