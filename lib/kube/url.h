#pragma once

#include <string>
#include <string_view>

namespace deepscale::kube {

/// Where a server or a proxy listens.
struct Url {
  bool tls = true;
  std::string host;  ///< an IPv6 address has no brackets here
  int port = 443;
  std::string path_prefix;  ///< empty, or "/a/b" with no slash at the end

  /// Parses "http[s]://host[:port][/prefix]". Throws InputError, whose message starts with `place`.
  static Url parse(std::string_view text, const std::string& place);

  std::string text() const;
  bool operator==(const Url&) const = default;
};

/// Percent-encodes a path segment or a query value.
std::string url_escape(std::string_view text);

}  // namespace deepscale::kube
