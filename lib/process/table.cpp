#include "lib/process/table.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "lib/base/format.h"

namespace deepscale {

std::multimap<pid_t, ListedProcess> list_processes() {
  std::multimap<pid_t, ListedProcess> processes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    ListedProcess process;
    std::string line;
    if (!(std::istringstream(entry->path().filename()) >> process.pid)) continue;
    if (!std::getline(std::ifstream(entry->path() / "stat"), line)) continue;
    pid_t parent = 0;
    pid_t group = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >>  // past its name
        process.state >> parent >> group >> process.session;
    processes.emplace(parent, process);
  }
  return processes;
}

std::optional<std::string> variable_of(pid_t pid, std::string_view name) {
  std::ifstream variables(formatted("/proc/{}/environ", pid));
  for (std::string variable; std::getline(variables, variable, '\0');) {
    if (variable.starts_with(name) && variable[name.size()] == '=') return variable.substr(name.size() + 1);
  }
  return std::nullopt;
}

bool kill_strays(std::string_view mark) {
  const auto processes = list_processes();
  bool found = false;
  for (auto [child, end] = processes.equal_range(getpid()); child != end; ++child) {
    const ListedProcess& process = child->second;
    if (process.session == getsid(0) && !variable_of(process.pid, mark)) continue;
    kill(process.pid, SIGKILL);
    found = true;
  }
  return found;
}

}  // namespace deepscale
