#include "trainer-image/agent/stuck_ranks.h"

#include <vector>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/process/table.h"

namespace deepscale::agent {

std::string find_stuck_rank(pid_t ancestor) {
  auto processes = list_processes();
  for (std::vector<pid_t> parents = {ancestor}; !parents.empty();) {
    const auto child = processes.extract(parents.back());
    if (!child) {
      parents.pop_back();
      continue;
    }
    const auto [pid, state, session] = child.mapped();
    parents.push_back(pid);
    if (state != 'T' && state != 't' && state != 'D') continue;
    if (const auto rank = variable_of(pid, "RANK")) {
      return formatted("rank {} {}", shorten(*rank, 10),
                       state == 'D' ? "is waiting for a disk or a device" : "is stopped by a signal");
    }
  }
  return "";
}

}  // namespace deepscale::agent
