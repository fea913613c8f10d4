#include "lib/storage/new_files.h"

#include <algorithm>
#include <utility>

#include "lib/storage/checksum.h"
#include "lib/storage/pages.h"

namespace deepscale {
namespace {

// So a file may have 160 GB.
constexpr size_t kStagedPart = 16 << 20;
constexpr size_t kStagedBuffer = 6 * kStagedPart;

}  // namespace

void NewFiles::add(const fs::path& name, std::string_view contents) {
  begin(name);
  write(bytes_of(contents));
  end();
}

void FilesInFolder::begin(const fs::path& name) {
  // Never the folder itself, whose absence may be a fence.
  if (name.has_parent_path()) fs::create_directory(folder_ / name.parent_path());
  file_.emplace(folder_ / name);
}

struct StagedObjects::Current {
  Staged& file;
  Checksum sum;
  Pages buffer{kStagedBuffer};
  size_t filled = 0;

  void send() { file.upload->send(buffer.bytes().first(std::exchange(filled, 0)), {}, kStagedPart); }
};

std::string StagedObjects::note_of(const fs::path& name) {
  return "export-" + checksum(bytes_of(name.native()));
}

StagedObjects::StagedObjects(fs::path folder) : folder_(std::move(folder)) {}

StagedObjects::~StagedObjects() = default;

void StagedObjects::begin(const fs::path& name) {
  Staged& file = files_[name] = {std::make_unique<Upload>(folder_ / name, note_of(name))};
  current_ = std::make_unique<Current>(file);
}

void StagedObjects::write(Bytes bytes) {
  current_->sum.add(bytes);
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kStagedBuffer - current_->filled);
    std::ranges::copy(bytes.first(count), current_->buffer.bytes().subspan(current_->filled).begin());
    current_->filled += count;
    bytes = bytes.subspan(count);
    if (current_->filled == kStagedBuffer) current_->send();
  }
}

Json StagedObjects::hand_over() {
  Json files = Json::object();
  for (const auto& [name, file] : std::exchange(files_, {}))
    files[name] = {{"upload", file.upload->hand_over()}, {"checksum", file.checksum}};
  return files;
}

void StagedObjects::adopt(const Json& files) {
  for (const auto& [name, file] : files.items())
    files_[name] = {std::make_unique<Upload>(file.at("upload")), file.at("checksum")};
}

void StagedObjects::end() {
  current_->send();
  current_->file.checksum = current_->sum.result();
  current_.reset();
}

}  // namespace deepscale
