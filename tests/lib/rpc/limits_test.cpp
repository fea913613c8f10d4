#include <gtest/gtest.h>

#include "lib/rpc/envelope.h"

namespace deepscale::rpc {
namespace {

Json opened_request(const std::string& json) {
  const auto key_of = [](const std::string&) { return std::optional<std::string>("key"); };
  return open_call(call_head("key", {"job", "pod", "challenge", "nonce"}, json) + json, key_of)
      .value()
      .request;
}

TEST(Envelope, DiscardsASignedRequestThatIsTooDeepOrTooWide) {
  EXPECT_TRUE(opened_request(std::string(16, '[') + std::string(16, ']')).is_array());
  EXPECT_TRUE(opened_request(std::string(17, '[') + std::string(17, ']')).is_discarded());
  EXPECT_TRUE(opened_request('"' + std::string(17, '[') + '"').is_string());
  std::string wide = "[";
  for (int i = 0; i < 1'000'000; ++i) wide += "0,";
  EXPECT_TRUE(opened_request(wide + "0]").is_discarded());
}

}  // namespace
}  // namespace deepscale::rpc
