// Quick, seeded runs of the targets, with no guidance. `./dev bench fuzz` has the long ones.

#include <gtest/gtest.h>

#include <random>

#include "lib/storage/file.h"
#include "tests/fuzz/targets.h"

namespace deepscale::fuzz {
namespace {

constexpr int kMutantsOfASeed = 1000;

std::string mutant_of(std::string bytes, std::mt19937& draw) {
  static const std::vector<std::string> words = {"-1", "0",  "1e300", "4611686018427387904", "null", "[",
                                                 "{",  "\"", "'''",   std::string(8, '\xFF')};
  for (auto edits = 1 + draw() % 3; edits > 0 && !bytes.empty(); --edits) {
    const size_t at = draw() % bytes.size();
    const size_t length = 1 + draw() % 8;
    const std::string& word = words[draw() % words.size()];
    switch (draw() % 6) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.erase(at, length);
        break;
      case 2:
        bytes.insert(at, bytes.substr(draw() % bytes.size(), length));
        break;
      case 3:
        bytes.replace(at, word.size(), word);
        break;
      case 4:
        if (const size_t digit = bytes.find_first_of("0123456789", at); digit != std::string::npos)
          bytes.replace(digit, 1, word);
        break;
      default:
        bytes[at] = static_cast<char>(draw());
    }
  }
  return bytes;
}

TEST(Parsers, AcceptTheirSeedsAndSurviveMutants) {
  for (const auto& [name, target] : targets()) {
    int refused = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(fs::path(SEEDS) / name)) {
      const std::string seed = read_file(file);
      EXPECT_TRUE(target(seed)) << file;
      std::mt19937 draw(seed.size());
      for (int number = 0; number < kMutantsOfASeed; ++number) {
        const std::string mutant = mutant_of(seed, draw);
        const std::vector<char> exact(mutant.begin(), mutant.end());  // so that one byte too far is reported
        ASSERT_NO_THROW(refused += target({exact.data(), exact.size()}) ? 0 : 1)
            << file << ", mutant " << number;
      }
    }
    EXPECT_GT(refused, 0) << name;
  }
}

}  // namespace
}  // namespace deepscale::fuzz
