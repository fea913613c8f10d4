#include "trainer-image/agent/record/secret.h"

namespace deepscale::agent {
namespace {

// Less than this would match by chance, and gives nothing away.
constexpr size_t kShortestConcealed = 10;
constexpr std::string_view kMask = "***";

}  // namespace

Secret::Secret(std::string_view key) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = key.find_first_not_of(kSpace);
  if (first != std::string_view::npos) key_ = key.substr(first, key.find_last_not_of(kSpace) - first + 1);
}

std::string Secret::concealed_in(std::string line) const {
  const std::string_view key = key_;
  if (key.size() < kShortestConcealed) return line;
  for (size_t at = line.find(key); at != std::string::npos; at = line.find(key, at + kMask.size()))
    line.replace(at, key.size(), kMask);
  for (size_t length = key.size() - 1; length >= kShortestConcealed; --length) {
    if (line.ends_with(key.substr(0, length))) line.replace(line.size() - length, length, kMask);
    if (line.starts_with(key.substr(key.size() - length))) line.replace(0, length, kMask);
  }
  return line;
}

}  // namespace deepscale::agent
