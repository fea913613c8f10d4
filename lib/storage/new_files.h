#pragma once

#include <map>
#include <memory>

#include "lib/storage/upload.h"

namespace deepscale {

/// Takes new files, one after another, each from start to end. Their names may have folders.
class NewFiles {
 public:
  virtual ~NewFiles() = default;

  virtual void begin(const fs::path& name) = 0;
  virtual void write(Bytes bytes) = 0;
  /// Returns once the file is on stable storage.
  virtual void end() = 0;

  void add(const fs::path& name, std::string_view contents);
};

class FilesInFolder final : public NewFiles {
 public:
  /// It must exist.
  explicit FilesInFolder(fs::path folder) : folder_(std::move(folder)) {}

  void begin(const fs::path& name) override;
  void write(Bytes bytes) override { file_.value().write(bytes); }
  void end() override { file_.value().sync(); }

 private:
  fs::path folder_;
  std::optional<OutputFile> file_;
};

/// Sends them as uploads that wait to be completed, so that no reader sees one before that. Those that are
/// not completed end with it.
class StagedObjects final : public NewFiles {
 public:
  struct Staged {
    std::unique_ptr<Upload> upload;
    std::string checksum;
  };

  /// The note that each gets. No copy under another name has it, and no file that a user has sent up.
  static std::string note_of(const fs::path& name);

  explicit StagedObjects(fs::path folder);
  ~StagedObjects() override;

  void begin(const fs::path& name) override;
  void write(Bytes bytes) override;
  void end() override;

  const std::map<std::string, Staged>& files() const { return files_; }

  /// Gives up its files, for another to `adopt` and complete.
  Json hand_over();
  void adopt(const Json& files);

 private:
  struct Current;

  fs::path folder_;
  std::map<std::string, Staged> files_;
  std::unique_ptr<Current> current_;
};

}  // namespace deepscale
