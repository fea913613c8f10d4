#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <span>

#include "lib/storage/pages.h"

namespace deepscale {

/// Hands out large blocks and keeps their pages when they come back. malloc would return those to the kernel,
/// which would clear them again in every step. Any thread may call it.
class PagePool {
 public:
  /// Around a fork, so that the child does not inherit a lock that no thread of its own will open.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  /// `size` is a multiple of 64, and so is the address.
  std::byte* take(size_t size);
  void give_back(std::byte* block, size_t size);

 private:
  struct Segment {
    explicit Segment(size_t size) : pages(size), gaps{{pages.bytes().data(), size}} {}

    Pages pages;
    std::map<std::byte*, size_t> gaps;  // none touches another
  };

  std::mutex mutex_;
  std::list<Segment> segments_;
};

}  // namespace deepscale
