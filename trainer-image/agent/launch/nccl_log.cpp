#include "trainer-image/agent/launch/nccl_log.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace deepscale::agent {

void turn_on_nccl_log(Variables& variables, const NodeContext& node) {
  if (node.nodes() == 1 || node.node_rank != node.nodes() - 1) return;
  for (const char* name : {"NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_FILE"}) {
    if (variables.contains(name) || std::getenv(name) != nullptr) return;
  }
  variables["NCCL_DEBUG"] = "INFO";
  // NCCL flushes only a file that it has opened. It truncates it too, and a user's shell may redirect to one.
  if (!node.options.work.is_own_program) variables["NCCL_DEBUG_FILE"] = "/dev/stdout";
}

bool is_nccl_info(std::string_view line) { return line.find(" NCCL INFO ") != std::string_view::npos; }

bool tells_of_sockets(std::string_view line) {
  constexpr std::array<std::string_view, 3> kSigns = {"INFO Using network Socket",
                                                      "INFO NET/OFI Selected provider is tcp",
                                                      "INFO NET/OFI Selected Provider is tcp"};
  return is_nccl_info(line) && std::ranges::any_of(kSigns, [&](std::string_view sign) {
           return line.find(sign) != std::string_view::npos;
         });
}

}  // namespace deepscale::agent
