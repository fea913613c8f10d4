#include "tests/lib/kube/support/support.h"

#include <gtest/gtest.h>

namespace deepscale::kube {

using namespace std::chrono_literals;

ApiError error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const ApiError& error) {
    return error;
  }
  return {-1, "", "succeeded"};
}

WatchCache::Options Observer::attach(WatchCache::Options options) {
  options.backoff = {.first = 1ms, .longest = 50ms};
  options.on_change = [this](const Json* before, const Json* after) {
    const std::scoped_lock lock(mutex_);
    const char* sign = before == nullptr ? "+" : after == nullptr ? "-" : "~";
    changes_.push_back(sign + text_at(after == nullptr ? *before : *after, "metadata.name"));
  };
  options.on_error = [this](const std::string& problem) {
    const std::scoped_lock lock(mutex_);
    errors_.push_back(problem);
  };
  return options;
}

std::vector<std::string> Observer::changes() const {
  const std::scoped_lock lock(mutex_);
  return changes_;
}

std::vector<std::string> Observer::errors() const {
  const std::scoped_lock lock(mutex_);
  return errors_;
}

std::vector<std::string> Observer::await_changes(size_t count) const {
  EXPECT_TRUE(eventually([&] { return changes().size() >= count; })) << testing::PrintToString(errors());
  return changes();
}

}  // namespace deepscale::kube
