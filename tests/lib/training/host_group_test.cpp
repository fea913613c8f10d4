#include "lib/training/host_group.h"

#include <gmock/gmock.h>

#include <thread>

#include "tests/support/threads_as_ranks.h"

namespace deepscale {
namespace {

TEST(HostGroup, ItsTreeHasEveryRankInOrderWithFewNeighboursAndHops) {
  for (const auto [ranks, slots, hops] :
       {std::tuple{1, 1, 0}, {9, 1, 1}, {10, 1, 2}, {13, 4, 2}, {3, 8, 1}, {16'384, 8, 5}}) {
    int next = 0;
    const std::function<int(int)> depth_below = [&](int rank) {
      EXPECT_EQ(rank, next++);
      const TreePlace place = place_in_tree(rank, ranks, slots);
      EXPECT_LE(place.children.size(), slots + 7);
      int depth = 0;
      for (const int child : place.children) {
        EXPECT_EQ(place_in_tree(child, ranks, slots).parent, rank);
        depth = std::max(depth, 1 + depth_below(child));
      }
      return depth;
    };
    EXPECT_EQ(depth_below(0), hops) << ranks;
    EXPECT_EQ(next, ranks);
  }
}

TEST(HostGroup, GivesEveryRankTheSame) {
  constexpr int kRanks = 25;
  Mailboxes mailboxes;
  std::vector<std::jthread> threads;
  threads.reserve(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    threads.emplace_back([group = mailboxes.group(rank, kRanks, 2), rank] {
      EXPECT_THAT(group.sum_and_max({1.0 * rank, 1.0 * rank}, 1), testing::ElementsAre(300, 24));
      EXPECT_EQ(group.min(rank + 3), 3);
      EXPECT_EQ(group.first_text(rank > 20 ? std::to_string(rank) : ""), "21");
      EXPECT_EQ(group.text_of_rank_0(rank > 0 ? "other" : ""), "");
      const std::vector<std::string> texts = group.all_gather_values(std::string(rank, '\0'));
      for (int other = 0; other < kRanks; ++other) EXPECT_EQ(texts.at(other).size(), other);
      EXPECT_EQ(group.gather("x").size(), rank == 0 ? kRanks : 0);
      uint32_t bits = 1U << rank;
      group.merge_bits(std::as_writable_bytes(std::span(&bits, 1)));
      EXPECT_EQ(bits, (1U << kRanks) - 1);
    });
  }
}

}  // namespace
}  // namespace deepscale
