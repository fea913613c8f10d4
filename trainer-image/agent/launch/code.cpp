#include "trainer-image/agent/launch/code.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "lib/base/format.h"
#include "lib/rpc/signing.h"

namespace deepscale::agent {
namespace {

/// Lists the files that were last unpacked, each ended by a null byte.
constexpr const char* kFileList = ".deepscale-files";

void list_code(const fs::path& mount, const fs::path& inside, std::set<fs::path>& files) {
  for (const fs::path& entry : mounted_entries(mount / inside)) {
    if (fs::is_directory(entry)) {
      list_code(mount, inside / entry.filename(), files);
    } else {
      files.insert(inside / entry.filename());
    }
  }
}

void put_file(const fs::path& path, const std::string& contents, fs::perms permissions) {
  std::error_code ignored;  // some volumes have no permissions
  if (fs::exists(path) && read_file(path) == contents) {
    fs::permissions(path, permissions, ignored);
    return;
  }
  const fs::path draft = formatted("{}.{}", path.string(), rpc::random_hex(4));
  write_new_file(draft, contents);
  fs::permissions(draft, permissions, ignored);
  fs::rename(draft, path);
}

/// Removes any link on the way to `file`, or a change would go through it, into the user's own files.
void cut_links(fs::path folder, const fs::path& file) {
  for (const fs::path& part : file) {
    std::error_code ignored;
    // Unlike fs::remove, this spares a folder that another node has just made in its place.
    folder /= part;
    if (fs::is_symlink(folder, ignored)) unlink(folder.c_str());
  }
}

/// Or the program would still import a module that its author has deleted.
void remove_earlier_code(const fs::path& folder, const std::set<fs::path>& kept) {
  for (const fs::path& file : unpacked_files(folder)) {
    if (kept.contains(file) || file.is_absolute() || std::ranges::count(file, fs::path("..")) > 0) continue;
    cut_links(folder, file);
    std::error_code ignored;  // another node came first
    fs::remove(folder / file, ignored);
  }
}

void link_volume(const fs::path& volume, const fs::path& folder) {
  // A link to that one would make a loop, in which tensorboard --logdir and cp -L never end.
  const fs::path holder = *folder.lexically_relative(volume).begin();
  for (const fs::directory_entry& entry : fs::directory_iterator(volume)) {
    std::error_code ignored;  // the code has that name, another node came first, or the volume has no links
    const fs::path name = entry.path().filename();
    if (name != holder) fs::create_symlink(entry.path(), folder / name, ignored);
  }
}

}  // namespace

std::vector<fs::path> mounted_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with("..")) entries.push_back(entry.path());
  }
  return entries;
}

std::set<fs::path> unpacked_files(const fs::path& folder) {
  std::set<fs::path> files;
  if (!fs::exists(folder / kFileList)) return files;
  std::istringstream list(read_file(folder / kFileList));
  for (std::string name; std::getline(list, name, '\0');) files.insert(name);
  return files;
}

void unpack_code(const fs::path& mount, const fs::path& folder, const fs::path& volume) {
  std::set<fs::path> files;
  list_code(mount, "", files);
  cut_links(folder.parent_path(), folder.filename());
  fs::create_directories(folder);
  remove_earlier_code(folder, files);
  std::string list;
  for (const fs::path& file : files) {
    cut_links(folder, file);
    fs::create_directories((folder / file).parent_path());
    put_file(folder / file, read_file(mount / file),
             fs::status(mount / file).permissions() | fs::perms::owner_write);
    list += file.string() + '\0';
  }
  put_file(folder / kFileList, list, static_cast<fs::perms>(0644));
  if (volume != "/") link_volume(volume, folder);
}

}  // namespace deepscale::agent
