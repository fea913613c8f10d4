#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>

#include "lib/training/host_group.h"

namespace deepscale {

/// Carries the texts of ranks that are threads. It must outlive their groups.
class Mailboxes {
 public:
  HostGroup group(int rank, int size, int ranks_per_node = 1) {
    return {rank, size, place_in_tree(rank, size, ranks_per_node), std::make_shared<Own>(*this, rank)};
  }

  /// As when a rank has left: whoever waits for a text that is not there throws.
  void close() {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

 private:
  struct Own final : HostGroup::Links {
    Own(Mailboxes& all, int rank) : all(all), rank(rank) {}

    void send(int to, std::string_view text) override {
      const std::scoped_lock lock(all.mutex_);
      all.texts_[{rank, to}].emplace_back(text);
      all.changed_.notify_all();
    }

    std::string receive(int from) override {
      std::unique_lock lock(all.mutex_);
      std::deque<std::string>& texts = all.texts_[{from, rank}];
      all.changed_.wait(lock, [&] { return all.is_closed_ || !texts.empty(); });
      if (texts.empty()) throw std::runtime_error("a rank has left");
      std::string first = std::move(texts.front());
      texts.pop_front();
      return first;
    }

    Mailboxes& all;
    int rank;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, std::deque<std::string>> texts_;
  bool is_closed_ = false;
};

}  // namespace deepscale
