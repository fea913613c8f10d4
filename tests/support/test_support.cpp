#include "tests/support/test_support.h"

#include <gtest/gtest.h>

#include <fstream>
#include <thread>

#include "lib/base/error.h"
#include "lib/storage/file.h"

namespace deepscale {

using namespace std::chrono_literals;

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 90s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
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
  std::string pattern = testing::TempDir() + "deepscale-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  root_ = pattern;
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string Folder::read(const std::string& name) const { return read_file(root_ / name); }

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

}  // namespace deepscale
