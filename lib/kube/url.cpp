#include "lib/kube/url.h"

#include <algorithm>
#include <cctype>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace deepscale::kube {

Url Url::parse(std::string_view text, const std::string& place) {
  if (text.find('@') != std::string_view::npos) {  // not echoed, since it may hold a password
    throw InputError(place + ": a user name or password in a URL is not supported; remove it");
  }
  const auto refusal = [&place, whole = text](const std::string& cause) {
    return InputError(place + ": '" + std::string(whole) + "' " + cause + "; write it as https://host:port");
  };
  Url url;
  url.tls = text.starts_with("https://");
  if (!url.tls && !text.starts_with("http://")) throw refusal("starts with neither https:// nor http://");
  if (std::ranges::any_of(text, [](unsigned char c) { return c <= ' ' || c == '?' || c == '#'; })) {
    throw refusal("contains a space, '?' or '#'");
  }
  text.remove_prefix(text.find("//") + 2);
  std::string_view authority = text.substr(0, text.find('/'));
  url.path_prefix = text.substr(authority.size());
  while (url.path_prefix.ends_with('/')) url.path_prefix.pop_back();

  const bool bracketed = authority.starts_with('[');
  const size_t host_end = authority.find(bracketed ? ']' : ':');
  if (bracketed && host_end == std::string_view::npos) throw refusal("lacks the ']' after its address");
  url.host = bracketed ? authority.substr(1, host_end - 1) : authority.substr(0, host_end);
  if (url.host.empty()) throw refusal("names no host");
  authority.remove_prefix(url.host.size() + (bracketed ? 2 : 0));

  url.port = url.tls ? 443 : 80;
  if (authority.empty()) return url;
  url.port = parse_number<uint16_t>(authority.substr(1)).value_or(0);
  if (authority[0] != ':' || url.port == 0) throw refusal("has no valid port");
  return url;
}

std::string Url::text() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return (tls ? "https://" : "http://") + (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port) +
         path_prefix;
}

std::string url_escape(std::string_view text) {
  constexpr std::string_view kHex = "0123456789ABCDEF";
  std::string out;
  for (const unsigned char c : text) {
    if (c < 0x80 && (std::isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~')) {
      out += static_cast<char>(c);
    } else {
      out += {'%', kHex[c >> 4], kHex[c & 15]};
    }
  }
  return out;
}

}  // namespace deepscale::kube
