#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace deepscale {

/// Waits until the condition holds. Gives up only after far longer than a busy machine needs.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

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

}  // namespace deepscale
