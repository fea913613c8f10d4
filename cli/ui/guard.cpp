#include "cli/ui/guard.h"

#include <sstream>

#include "lib/base/format.h"

namespace deepscale::jobs {

std::string refusal_of(const Caller& caller, int own_port, unsigned own_user) {
  const std::string port = own_port == 80 ? "" : formatted(":{}", own_port);
  if (caller.host != "127.0.0.1" + port && caller.host != "localhost" + port)
    return formatted("This page answers only as http://127.0.0.1{0} and http://localhost{0}.", port);
  const bool is_from_elsewhere =
      (!caller.origin.empty() && caller.origin != "http://" + caller.host) ||
      (!caller.fetch_site.empty() && caller.fetch_site != "same-origin" && caller.fetch_site != "none");
  if (is_from_elsewhere && !caller.wants_front_page) return "This page answers no other site.";
  if (caller.user != own_user && caller.user != 0U) return "This page answers only the user who started it.";
  return "";
}

std::optional<unsigned> owner_of_connection(const std::string& sockets, int port, int own_port) {
  constexpr std::string_view kEstablished = "01";  // a closed socket seems to be root's
  const std::string from = formatted("0100007F:{:04X}", port), to = formatted("0100007F:{:04X}", own_port);
  std::istringstream lines(sockets);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(from) == std::string::npos) continue;
    std::istringstream fields(line);
    std::string passed, local, remote, state;
    unsigned user = 0;
    fields >> passed >> local >> remote >> state >> passed >> passed >> passed >> user;
    if (fields && local.ends_with(from) && remote.ends_with(to) && state == kEstablished) return user;
  }
  return std::nullopt;
}

}  // namespace deepscale::jobs
