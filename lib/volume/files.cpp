#include "lib/volume/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/volume/reading.h"

namespace deepscale::volume {
namespace {

constexpr std::string_view kStageName = ".deepscale-copy";

fs::path within(const fs::path& root, const std::string& path) { return path.empty() ? root : root / path; }

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& each : fs::directory_iterator(folder))
    names.push_back(each.path().filename());
  std::ranges::sort(names);
  return names;
}

struct TreeWalk {
  const fs::path& root;
  bool follows_links_out;
  Tree tree;
  std::vector<fs::path> folders_above;  ///< Without links.

  bool leaves_out(const fs::path& link) const {
    if (follows_links_out || folders_above.empty()) return false;
    // A job's code/ has such a link to everything at the top of the volume, which would travel once a job.
    if (fs::read_symlink(link).is_absolute()) return true;
    std::error_code dangling;
    const fs::path real = fs::canonical(link, dangling);
    return dangling || *real.lexically_relative(folders_above.front()).begin() == ".." ||
           std::ranges::count(folders_above, real) > 0;
  }

  void add(const std::string& path) {
    const fs::path full = within(root, path);
    const bool is_link = fs::is_symlink(full);
    if (is_link && leaves_out(full)) return tree.links_left_out.push_back(path);
    const Entry entry = look_at(root, path);
    if (!entry.exists() && is_link)
      throw InputError(full.string() + ": is a link to nothing. Remove it, or restore what it points to");
    if (entry.exists()) tree.entries.push_back(entry);
    if (!entry.is_folder) return;
    const fs::path real = fs::canonical(full);
    if (std::ranges::count(folders_above, real) > 0)
      throw InputError(full.string() + ": is a link to a folder that holds it. Remove the link");
    folders_above.push_back(real);
    for (const std::string& name : names_in(full)) {
      const bool is_the_disks_own = name == "lost+found" && access((full / name).c_str(), R_OK) != 0;
      if (!name.starts_with(kStageName) && !is_the_disks_own) add(fs::path(path) / name);
    }
    folders_above.pop_back();
  }
};

Descriptor open_to_write(const fs::path& path) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file) fail_on(path);
  return file;
}

void move_into(const fs::path& from, const fs::path& to) {
  if (!fs::is_directory(from) || !fs::is_directory(to)) return fs::rename(from, to);
  for (const std::string& name : names_in(from)) move_into(from / name, to / name);
  sync_folder(to);
}

}  // namespace

Entry look_at(const fs::path& root, const std::string& path) {
  const fs::path full = within(root, path);
  struct stat info{};
  if (stat(full.c_str(), &info) != 0) {
    if (errno != ENOENT && errno != ENOTDIR) fail_on(full);
    return {.path = path};
  }
  if (S_ISDIR(info.st_mode)) return {.path = path, .is_folder = true, .size = 0};
  if (!S_ISREG(info.st_mode))
    throw InputError(full.string() + ": is a pipe, a socket or a device. Only files and folders are copied");
  return {path, false, (info.st_mode & S_IXUSR) != 0, info.st_size,
          info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec};
}

Tree list_tree(const fs::path& root, bool follows_links_out) {
  TreeWalk walk{root, follows_links_out};
  walk.add("");
  return std::move(walk.tree);
}

std::string read_exactly(const fs::path& root, const Range& range) {
  const fs::path path = within(root, range.path);
  std::string bytes = read_range(path, range.offset, range.size);
  if (std::ssize(bytes) != range.size)
    throw InputError(path.string() + ": shrank while it was copied. Copy it again once nothing writes to it");
  return bytes;
}

Stage::Stage(fs::path target) : target_(std::move(target)) {
  // Inside an existing folder, since that may be a file system of its own.
  folder_ = fs::is_directory(target_)
                ? target_ / kStageName
                : target_.parent_path() /
                      formatted("{}-{}", kStageName, short_hash(target_.filename().string(), 8));
  fs::create_directories(folder_);
  lock_ = open_to_write(folder_ / "lock");
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(
        target_.string() +
        ": another copy to it is under way. Wait for it; one that was cut off ends within two minutes");
  }
}

void Stage::prepare(const std::vector<Entry>& entries) const {
  std::map<std::string, bool> is_folder;
  for (const Entry& entry : entries) is_folder[entry.path] = entry.is_folder;
  for (const Entry& left : list_tree(root()).entries) {
    const auto wanted = is_folder.find(left.path);
    if (wanted == is_folder.end() || wanted->second != left.is_folder)
      fs::remove_all(within(root(), left.path));
  }
  for (const Entry& entry : entries) {
    if (entry.is_folder) fs::create_directory(within(root(), entry.path));
  }
}

void Stage::write(const Range& range, std::string_view bytes) const {
  const fs::path path = within(root(), range.path);
  const Descriptor file = open_to_write(path);
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(file.get(), bytes.data() + done, bytes.size() - done, range.offset + done);
    if (count < 0 && errno != EINTR) fail_on(path);
    if (count > 0) done += count;
  }
  // A network file system reports a failed write when a descriptor is closed.
  if (close(dup(file.get())) != 0) fail_on(path);
}

void Stage::seal(const Entry& file) const {
  const fs::path path = within(root(), file.path);
  const Descriptor opened = open_to_write(path);
  struct stat info{};
  if (ftruncate(opened.get(), file.size) != 0 || fstat(opened.get(), &info) != 0) fail_on(path);
  // Whoever may read it may run it. Some volumes have no modes, and the content matters more.
  fchmod(opened.get(), (info.st_mode & 0666) | (file.is_executable ? (info.st_mode & 0444) >> 2 : 0));
  if (fsync(opened.get()) != 0) fail_on(path);
}

void Stage::publish() {
  for (const Entry& entry : list_tree(root()).entries) {
    if (entry.is_folder) sync_folder(within(root(), entry.path));
  }
  if (fs::exists(root())) move_into(root(), target_);
  sync_folder(folder_.parent_path());
  lock_ = Descriptor();  // NFS cannot remove a folder in which a file is open
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

}  // namespace deepscale::volume
