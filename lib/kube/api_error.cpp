#include "lib/kube/api_error.h"

#include <algorithm>

namespace deepscale::kube {
namespace {

// The start of the text on one line of ASCII, fit for a log or a status.
std::string excerpt(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  std::string line(text.substr(0, kMaxLength));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c > '~'; }, ' ');
  line.erase(line.find_last_not_of(' ') + 1);
  return text.size() > kMaxLength ? line + "..." : line;
}

}  // namespace

ApiError ApiError::from_status(int code, const Json& status) {
  return {code, text_at(status, "reason"), text_at(status, "message", "HTTP " + std::to_string(code))};
}

ApiError ApiError::from_answer(int code, const std::string& body) {
  const Json status = Json::parse(body, nullptr, /*allow_exceptions=*/false);
  if (text_at(status, "kind") == "Status") return from_status(code, status);
  return {code, "", "HTTP " + std::to_string(code) + (body.empty() ? "" : ": " + excerpt(body))};
}

ApiError ApiError::malformed(const std::string& what_it_should_be, std::string_view content) {
  return {200, "", "the server sent something other than " + what_it_should_be + ": " + excerpt(content)};
}

}  // namespace deepscale::kube
