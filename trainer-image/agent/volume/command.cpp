#include "trainer-image/agent/volume/command.h"

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "lib/base/clock.h"
#include "lib/process/waiter.h"
#include "lib/volume/service.h"

namespace deepscale::agent {
namespace {

bool has_visitor() {
  int processes = 0;
  for (const fs::directory_entry& each : fs::directory_iterator("/proc"))
    processes += std::isdigit(each.path().filename().c_str()[0]) != 0 ? 1 : 0;
  return processes > 1;
}

void stay_while_visited(std::chrono::seconds patience) {
  const Waiter waiter({SIGTERM, SIGINT});
  for (auto visited = std::chrono::steady_clock::now();
       std::chrono::steady_clock::now() - visited < patience;) {
    if (!waiter.wait({}, std::chrono::milliseconds(500)).empty()) return;
    if (has_visitor()) visited = std::chrono::steady_clock::now();
  }
}

}  // namespace

int run_volume_command(const std::vector<std::string>& arguments) {
  if (arguments.empty()) {
    std::signal(SIGPIPE, SIG_IGN);
    volume::serve(STDIN_FILENO, STDOUT_FILENO);
    return 0;
  }
  const bool stays = arguments.size() == 2 && arguments[0] == "--stay";
  const auto patience = stays ? parse_duration(arguments[1] + "s") : std::nullopt;
  if (!patience) {
    std::cerr << "Usage: deepscale-agent volume [--stay SECONDS]\n";
    return 2;
  }
  stay_while_visited(std::chrono::ceil<std::chrono::seconds>(*patience));
  return 0;
}

}  // namespace deepscale::agent
