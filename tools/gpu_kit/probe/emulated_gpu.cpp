// Runs the kernels on a CPU as a GPU runs them: with BlockLanes, and a coroutine for each thread of a block.
// A thread runs alone until its next barrier, so one that reads what another has yet to write gets a wrong
// result.

#include <ucontext.h>

#include <array>
#include <functional>
#include <vector>

#include "trainer-image/runtime/ops/kernels/block_lanes.h"
#include "trainer-image/runtime/ops/kernels/launch.h"

namespace deepscale::kernels {
namespace {

class EmulatedBlock {
 public:
  struct Thread {
    EmulatedBlock* block;
    int number;

    int index() const { return number; }
    int count() const { return block->threads_; }
    float* shared() const { return block->shared_.data(); }

    void barrier() const {
      swapcontext(&block->contexts_[number], &block->contexts_[(number + 1) % count()]);
    }

    /// Two slots are used in turn, since the partner may be one exchange ahead.
    float exchange(float value, int gap) const {
      const int slot = block->exchanges_[number]++ % 2;
      block->offered_[number][slot] = value;
      barrier();
      return block->offered_[number ^ gap][slot];
    }
  };

  /// All threads must pass the same number of barriers.
  void run(int threads, std::function<void(Thread)> work) {
    threads_ = threads;
    work_ = std::move(work);
    exchanges_.fill(0);
    ucontext_t caller;
    for (int number = 0; number < threads; ++number) {
      ucontext_t& context = contexts_[number];
      getcontext(&context);
      context.uc_stack = {.ss_sp = &stacks_[number * kStackBytes], .ss_size = kStackBytes};
      context.uc_link = number + 1 < threads ? &contexts_[number + 1] : &caller;
      makecontext(&context, reinterpret_cast<void (*)()>(&start), 1, number);
    }
    swapcontext(&caller, contexts_.data());
  }

  /// A coroutine's start takes only integers, so it finds its block here.
  static EmulatedBlock& of_this_thread() {
    thread_local EmulatedBlock block;
    return block;
  }

 private:
  static constexpr size_t kStackBytes = 32768;

  static void start(int number) { of_this_thread().work_({&of_this_thread(), number}); }

  int threads_ = 0;
  std::function<void(Thread)> work_;
  std::vector<ucontext_t> contexts_ = std::vector<ucontext_t>(kMostThreads);
  std::vector<char> stacks_ = std::vector<char>(kMostThreads * kStackBytes);
  std::array<float, kMostThreads / kWarp> shared_{};
  std::array<std::array<float, 2>, kMostThreads> offered_{};
  std::array<int, kMostThreads> exchanges_{};
};

}  // namespace

void launch_on_cpu(const Kernel& kernel, int64_t rows) {
  std::visit(
      [&](const auto& each) {
        for (int64_t row = rows - 1; row >= 0; --row) {  // a GPU promises no order
          EmulatedBlock::of_this_thread().run(
              threads_for(each.width), [&](EmulatedBlock::Thread thread) { each(row, BlockLanes(thread)); });
        }
      },
      kernel);
}

}  // namespace deepscale::kernels
