#include "lib/volume/copy.h"

#include <algorithm>
#include <set>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/volume/files.h"

namespace deepscale::volume {
namespace {

// Small files travel together, since each call costs a round trip through the API server.
constexpr int64_t kBatchBytes = 8 << 20;
constexpr size_t kBatchFiles = 500;

using Batch = std::vector<Range>;

std::vector<Batch> batches_of(const std::vector<Range>& ranges) {
  std::vector<Batch> batches;
  int64_t bytes = 0;
  for (const Range& range : ranges) {
    if (batches.empty() || batches.back().size() == kBatchFiles || bytes + range.size > kBatchBytes) {
      batches.emplace_back();
      bytes = 0;
    }
    batches.back().push_back(range);
    bytes += range.size;
  }
  return batches;
}

void add_ranges(const Entry& file, std::vector<Range>& ranges) {
  for (int64_t offset = 0; offset < file.size; offset += kBatchBytes)
    ranges.push_back({file.path, offset, std::min(kBatchBytes, file.size - offset)});
}

/// The list may come from a pod, which must not get to write wherever it likes on this machine.
void check_stays_inside(const Entry& entry, const Place& from) {
  const fs::path path = entry.path;
  if (path.is_absolute() || std::ranges::count(path, fs::path("..")) > 0 ||
      entry.path.find('\0') != std::string::npos)
    throw InputError(
        formatted("{}: lists {}, which is outside it. Nothing was copied", from.name, entry.path));
}

std::vector<Entry> look_at_all(const Place& place, const std::vector<Entry>& entries) {
  Json paths = Json::array();
  for (const Entry& entry : entries) paths.push_back(entry.path);
  return place.volume.call({{{"verb", "look"}, {"root", place.path}, {"paths", paths}}}).head.at("entries");
}

class Copy {
 public:
  Copy(const Place& from, Place to, const std::function<void(const CopyProgress&)>& report)
      : from_(from), to_(std::move(to)), report_(report) {}

  CopyProgress run() {
    const std::vector<Entry> entries = without_unchanged(list_source());
    const Message staged = to_.volume.call({{{"verb", "stage"}, {"root", to_.path}, {"entries", entries}}});
    const Place stage{to_.volume, staged.head.at("root"), to_.name};
    std::vector<Entry> files;
    std::ranges::remove_copy_if(entries, std::back_inserter(files), &Entry::is_folder);

    for (const Batch& batch : batches_of(missing_from(stage, files))) send(batch);
    check_unchanged(stage, files);
    for (size_t first = 0; first < files.size(); first += kBatchFiles) {
      const std::vector<Entry> some(files.begin() + first,
                                    files.begin() + std::min(files.size(), first + kBatchFiles));
      to_.volume.call({{{"verb", "seal"}, {"entries", some}}});
      report_(progress_);
    }
    to_.volume.call({{{"verb", "publish"}}});
    return progress_;
  }

 private:
  std::vector<Entry> list_source() {
    const Message request{
        {{"verb", "list"}, {"root", from_.path}, {"followsLinksOut", from_.follows_links_out}}};
    Tree tree = from_.volume.call(request).head;
    progress_.links_left_out = std::move(tree.links_left_out);
    std::vector<Entry> entries = std::move(tree.entries);
    if (entries.empty()) throw InputError(from_.name + ": there is no such file or folder");
    for (const Entry& entry : entries) {
      check_stays_inside(entry, from_);
      progress_.files += entry.is_folder ? 0 : 1;
      progress_.bytes += entry.size;
    }
    if (!entries[0].is_folder && look_at_all(to_, {Entry()}).at(0).is_folder)
      to_.path = fs::path(to_.path) / fs::path(from_.path).filename();
    return entries;
  }

  std::vector<Entry> without_unchanged(std::vector<Entry> entries) {
    const std::vector<Entry> present = look_at_all(to_, entries);
    std::set<std::string> unchanged;
    std::vector<Range> candidates;
    for (size_t i = 0; i < entries.size(); ++i) {
      const Entry &ours = entries[i], &theirs = present.at(i);
      if (theirs.exists() && theirs.is_folder != ours.is_folder) {
        throw InputError(formatted("{}{}{}: is a {}, and a {} cannot replace it. Choose another target",
                                   to_.name, ours.path.empty() ? "" : "/", ours.path,
                                   theirs.is_folder ? "folder" : "file", ours.is_folder ? "folder" : "file"));
      }
      if (ours.is_folder || theirs.size != ours.size || (ours.is_executable && !theirs.is_executable))
        continue;
      unchanged.insert(ours.path);
      add_ranges(ours, candidates);
    }
    for (const Range& range : differing(to_, candidates)) unchanged.erase(range.path);
    std::erase_if(entries, [&](const Entry& entry) {
      progress_.bytes_spared += unchanged.contains(entry.path) ? entry.size : 0;
      return unchanged.contains(entry.path);
    });
    return entries;
  }

  std::vector<Range> missing_from(const Place& stage, const std::vector<Entry>& files) {
    const std::vector<Entry> present = look_at_all(stage, files);
    std::vector<Range> arrived;
    std::vector<Range> absent;
    for (size_t i = 0; i < files.size(); ++i) {
      std::vector<Range> ranges;
      add_ranges(files[i], ranges);
      for (const Range& range : ranges)
        (range.offset + range.size <= present.at(i).size ? arrived : absent).push_back(range);
    }
    std::vector<Range> missing = differing(stage, arrived);
    for (const Range& range : arrived) progress_.bytes_spared += range.size;
    for (const Range& range : missing) progress_.bytes_spared -= range.size;
    missing.insert(missing.end(), absent.begin(), absent.end());
    return missing;
  }

  /// The ranges in which `other` is not as the source is.
  std::vector<Range> differing(const Place& other, const std::vector<Range>& ranges) {
    std::vector<Range> different;
    for (const Batch& batch : batches_of(ranges)) {
      const auto checksums = [&](const Place& place) {
        return place.volume.call({{{"verb", "checksum"}, {"root", place.path}, {"ranges", batch}}})
            .head.at("checksums");
      };
      const Json ours = checksums(from_);
      const Json theirs = checksums(other);
      for (size_t i = 0; i < batch.size(); ++i) {
        if (ours.at(i) != theirs.at(i)) different.push_back(batch[i]);
      }
      report_(progress_);
    }
    return different;
  }

  void send(const Batch& batch) {
    Message read = from_.volume.call({{{"verb", "read"}, {"root", from_.path}, {"ranges", batch}}});
    const int64_t size = std::ssize(read.data);
    to_.volume.call({{{"verb", "write"}, {"ranges", batch}, {"checksum", read.head.at("checksum")}},
                     std::move(read.data)});
    progress_.bytes_sent += size;
    report_(progress_);
  }

  /// A file that was only appended to, as a running job's metrics are, is copied as it was when listed.
  void check_unchanged(const Place& stage, const std::vector<Entry>& files) {
    const std::vector<Entry> now = look_at_all(from_, files);
    std::vector<Range> touched;
    for (size_t i = 0; i < files.size(); ++i) {
      if (now.at(i).exists() && now[i] != files[i]) add_ranges(files[i], touched);
    }
    const std::vector<Range> changed = differing(stage, touched);
    if (changed.empty()) return;
    throw InputError(formatted("{}{}{}: changed while it was copied. Copy it again once nothing writes to it",
                               from_.name, changed[0].path.empty() ? "" : "/", changed[0].path));
  }

  const Place& from_;
  Place to_;
  const std::function<void(const CopyProgress&)>& report_;
  CopyProgress progress_;
};

}  // namespace

CopyProgress copy_tree(const Place& from, const Place& to,
                       const std::function<void(const CopyProgress&)>& report) {
  return Copy(from, to, report).run();
}

}  // namespace deepscale::volume
