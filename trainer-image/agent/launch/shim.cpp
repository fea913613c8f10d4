#include "trainer-image/agent/launch/shim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/process/exec_arrays.h"
#include "lib/process/search_path.h"

namespace deepscale::agent {
namespace {

constexpr const char* kShimFolderVariable = "DEEPSCALE_SHIM_FOLDER";
constexpr const char* kRankNote = ".rank";
constexpr const char* kHostNote = ".host";

using Note = std::vector<std::string>;

Descriptor lock_folder(const fs::path& folder, int kind) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  while (flock(lock.get(), kind) != 0) {
    if (errno != EINTR) throw fs::filesystem_error("flock", folder, {errno, std::generic_category()});
  }
  return lock;
}

int leave_note_and_wait(const char* kind, const Note& note) {
  const char* folder = std::getenv(kShimFolderVariable);
  if (folder == nullptr) throw std::runtime_error("only a launcher that an agent started can use this verb");
  replace_file(fs::path(folder) / formatted("{}{}", getpid(), kind), join(note, std::string(1, '\0')));
  lock_folder(folder, LOCK_SH);
  return 0;
}

std::vector<Note> take_notes(const fs::path& folder, const char* kind) {
  std::vector<Note> notes;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != kind) continue;
    Note& note = notes.emplace_back(1);
    for (const char letter : read_file(entry.path())) {
      letter == '\0' ? note.push_back({}) : note.back().push_back(letter);
    }
    fs::remove(entry.path());
  }
  return notes;
}

}  // namespace

ShimFolder::ShimFolder(const fs::path& scratch)
    : folder_(scratch), lock_(lock_folder(folder_.path(), LOCK_EX)) {}

Variables ShimFolder::variables() const { return {{kShimFolderVariable, folder_.path()}}; }

std::vector<Variables> ShimFolder::take_ranks() const {
  std::vector<Variables> ranks;
  for (const Note& note : take_notes(folder_.path(), kRankNote)) {
    Variables& variables = ranks.emplace_back();
    for (const std::string& entry : note) {
      const size_t equals = entry.find('=');
      if (equals != std::string::npos) variables[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  }
  return ranks;
}

std::map<std::string, std::string> ShimFolder::take_remote_starts() const {
  std::map<std::string, std::string> commands;
  for (const Note& note : take_notes(folder_.path(), kHostNote))
    commands[note.front()] = join({note.begin() + 1, note.end()}, " ");
  return commands;
}

std::string install_remote_shell(const fs::path& scratch) {
  // Open MPI splits the command at spaces and colons, which the agent's own path may have.
  const fs::path link = scratch / kRemoteShellVerb;
  if (!fs::is_symlink(link)) fs::create_symlink(own_executable(), link);
  return formatted("{} {}", link.string(), kRemoteShellVerb);
}

int run_rank_shim() { return leave_note_and_wait(kRankNote, environment_with({})); }

int run_ssh_shim(std::span<const std::string> arguments) {
  return leave_note_and_wait(kHostNote, {arguments.begin(), arguments.end()});
}

}  // namespace deepscale::agent
