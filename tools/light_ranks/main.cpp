// Usage: deepscale-light-ranks limits RANKS FOLDER | bubble STAGES VIRTUAL_STAGES MICRO_BATCHES

#include <iostream>
#include <thread>

#include "tools/light_ranks/trials.h"

namespace deepscale::light_ranks {

void on_ranks(int ranks, const std::function<void(const std::shared_ptr<World>&)>& work) {
  constexpr int kSlots = 8;
  std::vector<std::shared_ptr<World>> worlds(ranks);  // rank 0's store must outlast the others
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      const RankEnvironment place{rank, ranks, rank % kSlots, std::min(ranks, kSlots)};
      work(worlds[rank] = std::make_shared<World>(place, torch::kCPU));
    });
  }
}

}  // namespace deepscale::light_ranks

int main(int count, char** values) try {
  using namespace deepscale::light_ranks;
  const std::vector<std::string> arguments(values + 1, values + count);
  const auto number = [&](size_t place) { return std::stoi(arguments.at(place)); };
  std::cout << (arguments.at(0) == "limits"
                    ? measure_limits(number(1), arguments.at(2))
                    : measure_bubble({.pipeline = number(1), .virtual_stages = number(2)}, number(3)))
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
