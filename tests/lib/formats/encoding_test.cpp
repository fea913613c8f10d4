// What becomes of damaged text. Tokens depend on it, so it must not change with the library underneath.

#include "lib/base/encoding.h"

#include <gtest/gtest.h>

namespace deepscale {
namespace {

TEST(Encoding, ReplacesEachDamagedUnitOfUtf16) {
  EXPECT_EQ(decode_text("\xFF\xFE\x3D\xD8\x3D\xD8\x01\xDE\x01\xDE\xAC\x20"), "\uFFFD\U0001F601\uFFFD€");
  EXPECT_EQ(decode_text("\xFE\xFF\x20\xAC\xD8\x3D\xDE"), "€\uFFFD\uFFFD");
}

TEST(Encoding, ReplacesEachDamagedByteOfUtf8) {
  EXPECT_EQ(valid_utf8("é\xC0\x80z\xED\xA0\x80z\xE2\x82"), "é\uFFFD\uFFFDz\uFFFD\uFFFD\uFFFDz\uFFFD\uFFFD");
}

}  // namespace
}  // namespace deepscale
