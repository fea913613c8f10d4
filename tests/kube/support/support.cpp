#include "support.h"

#include <gtest/gtest.h>

#include <fstream>
#include <thread>

#include "core/error.h"
#include "kube/files.h"

namespace deepscale::kube {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 90s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

ApiError error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const ApiError& error) {
    return error;
  }
  return {-1, "", "succeeded"};
}

std::string complaint_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

Folder::Folder() {
  std::string pattern = testing::TempDir() + "kube-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  root_ = pattern;
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string Folder::read(const std::string& name) const { return read_file(root_ / name, "test"); }

std::string Folder::write(const std::string& name, const std::string& content) const {
  fs::create_directories((root_ / name).parent_path());
  std::ofstream(root_ / name) << content;
  return path(name);
}

std::string Folder::write_script(const std::string& name, const std::string& commands) const {
  write(name, "#!/bin/sh\ncd \"$(dirname \"$0\")\"\n" + commands + "\n");
  fs::permissions(root_ / name, fs::perms::owner_all);
  return path(name);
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
