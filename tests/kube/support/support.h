#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "kube/api_error.h"
#include "kube/watch_cache.h"

namespace deepscale::kube {

/// Waits until the condition holds. Gives up only after far longer than a busy machine needs.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

/// The ApiError that the call throws, or one with code -1 if it throws none.
ApiError error_of(const std::function<void()>& call);

/// The message of the InputError that the call throws, or "accepted".
std::string complaint_of(const std::function<void()>& call);

/// A temporary folder, removed with its content.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::string path(const std::string& name) const { return root_ / name; }
  std::string read(const std::string& name) const;

  /// Both return the file's path.
  std::string write(const std::string& name, const std::string& content) const;
  std::string write_script(const std::string& name, const std::string& commands) const;

 private:
  std::filesystem::path root_;
};

/// Notes what a WatchCache tells its owner. Changes read "+name", "~name" or "-name".
class Observer {
 public:
  /// The options with this observer's callbacks, and a short back-off.
  WatchCache::Options attach(WatchCache::Options options);

  std::vector<std::string> changes() const;
  std::vector<std::string> errors() const;

  /// The changes, once there are at least `count`.
  std::vector<std::string> await_changes(size_t count) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> changes_;
  std::vector<std::string> errors_;
};

}  // namespace deepscale::kube
