#include "lib/training/collective_order.h"

#include <gmock/gmock.h>

#include <barrier>
#include <thread>

#include "lib/base/random.h"
#include "lib/training/parameter_use.h"

namespace deepscale {
namespace {

using Collectives = std::vector<CollectiveOrder::Collective>;

struct Trace {
  Collectives made;
  int questions = 0;
};

/// `needs` is by pass and then by rank. Returns the passes of each rank.
std::vector<std::vector<Trace>> run_ranks(const std::vector<std::vector<Collectives>>& needs) {
  const size_t ranks = needs[0].size();
  std::vector<std::vector<Trace>> traces(ranks);
  std::vector<std::optional<int64_t>> told(ranks);
  std::barrier all(std::ssize(told));
  const auto run = [&](size_t rank) {
    CollectiveOrder order;
    for (const auto& pass : needs) {
      Trace& trace = traces[rank].emplace_back();
      const auto agree = [&](std::optional<int64_t> needed) {
        ++trace.questions;
        told[rank] = needed;
        all.arrive_and_wait();
        const std::optional<int64_t> chosen = std::ranges::max(told);
        all.arrive_and_wait();
        return chosen;
      };
      const CollectiveOrder::Calls calls{agree, [&](int64_t each, auto) { trace.made.push_back(each); }};
      for (const int64_t needed : pass[rank]) {
        order.reach(needed, calls);
        EXPECT_EQ(trace.made.back(), needed);
      }
      order.finish(calls);
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (size_t rank = 0; rank < ranks; ++rank) threads.emplace_back(run, rank);
  }
  return traces;
}

TEST(CollectiveOrder, LearnsAPassAndLearnsAnewWhenItChanges) {
  const Collectives usual = {3, 2, 1};
  const Collectives other = {5, 4};
  const std::vector<Trace> passes = run_ranks(
      {{usual, usual}, {usual, usual}, {{2}, {}}, {other, other}, {other, other}, {other, other}})[1];
  const std::vector<std::pair<Collectives, int>> wanted = {{usual, 4},           {usual, 1}, {usual, 1},
                                                           {{3, 2, 1, 5, 4}, 3}, {other, 3}, {other, 1}};
  for (size_t i = 0; i < wanted.size(); ++i)
    EXPECT_EQ(std::pair(passes[i].made, passes[i].questions), wanted[i]) << i;
}

TEST(CollectiveOrder, AllRanksMakeTheSameWhateverEachNeeds) {
  auto random = [position = 0]() mutable { return random_bits(1, position++); };
  std::vector<std::vector<Collectives>> needs(60, std::vector<Collectives>(3));
  for (auto& pass : needs) {
    for (Collectives& own : pass)
      std::generate_n(std::back_inserter(own), random() % 6, [&] { return random() % 4; });
  }
  const auto traces = run_ranks(needs);
  for (size_t pass = 0; pass < needs.size(); ++pass) {
    for (const auto& rank : traces) EXPECT_EQ(rank[pass].made, traces[0][pass].made);
  }
}

TEST(ParameterUse, CountsACopyOfTheModelAsOne) {
  using Uneven = ParameterUse::Uneven;
  const struct {
    Layout layout;
    std::vector<std::string> marks;
    std::vector<size_t> unused;
    std::optional<Uneven> uneven;
  } cases[] = {
      {{.data = 2}, {"101", "101"}, {1}, {}},
      {{.data = 2}, {"100", "111"}, {}, Uneven{1, 1, 0}},
      {{.data = 2, .pipeline = 2}, {"100", "100", "010", "010"}, {2}, {}},
      {{.data = 2, .pipeline = 2}, {"10", "10", "01", "00"}, {}, Uneven{1, 2, 3}},
  };
  for (const auto& each : cases) {
    const ParameterUse use = judge_parameter_use(each.marks, each.layout);
    EXPECT_EQ(use.unused, each.unused);
    EXPECT_EQ(use.uneven, each.uneven);
  }
}

}  // namespace
}  // namespace deepscale
