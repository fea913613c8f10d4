#pragma once

// Who may use the page. It acts with its user's credentials, and loopback is open to every site in that
// user's browser and to every other user of the machine.

#include <optional>
#include <string>

namespace deepscale::jobs {

struct Caller {
  std::string host;  ///< This and the next two are headers, and empty if absent.
  std::string origin;
  std::string fetch_site;  ///< Sec-Fetch-Site.
  bool wants_front_page = false;
  std::optional<unsigned> user;  ///< Who owns the other end of the connection.
};

/// Why the request is refused; empty if it is not.
std::string refusal_of(const Caller& caller, int own_port, unsigned own_user);

/// The user whose open connection leads from `port` on loopback to `own_port` of 127.0.0.1, by the text of
/// /proc/net/tcp and tcp6.
std::optional<unsigned> owner_of_connection(const std::string& sockets, int port, int own_port);

}  // namespace deepscale::jobs
