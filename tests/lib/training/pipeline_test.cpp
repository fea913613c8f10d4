#include "lib/training/pipeline.h"

#include <gmock/gmock.h>

#include <deque>
#include <map>

namespace deepscale {
namespace {

std::string spelt(const Layout& layout, int stage, int micro_batches) {
  std::string text;
  for (const auto [is_forward, index, chunk] : pipeline_schedule(layout, stage, micro_batches))
    text += static_cast<char>((is_forward ? 'A' : 'a') + index) + std::string(chunk, '\'');
  return text;
}

TEST(Pipeline, AlternatesAfterItHasFilled) {
  EXPECT_EQ(spelt({.pipeline = 3}, 0, 4), "ABCaDbcd");
  EXPECT_EQ(spelt({.pipeline = 3}, 2, 4), "AaBbCcDd");
  EXPECT_EQ(spelt({.pipeline = 4}, 0, 2), "ABab");
  EXPECT_EQ(spelt({.pipeline = 2, .virtual_stages = 2}, 1, 4), "ABA'a'B'b'CaDbC'c'D'd'cd");
}

/// Runs all stages' schedules as StageLink carries them, where a forward pass takes 1 and a backward pass 2.
class Simulation {
 public:
  Simulation(const Layout& layout, int micro_batches, bool goes_back, bool waits_for_all_posted = false)
      : layout_(layout), micro_batches_(micro_batches), waits_for_all_posted_(waits_for_all_posted) {
    for (int stage = 0; stage < layout.pipeline; ++stage) {
      std::vector<PipelineTask>& tasks = stages_.emplace_back().tasks =
          pipeline_schedule(layout, stage, micro_batches);
      std::erase_if(tasks, [&](const PipelineTask& task) { return !task.is_forward && !goes_back; });
    }
  }

  /// When the last task ends, or -1 for a deadlock.
  int run() {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (int stage = 0; stage < layout_.pipeline; ++stage) has_moved = advance(stage) || has_moved;
    }
    const bool is_over =
        std::ranges::all_of(stages_, [](const Stage& each) { return each.next == each.tasks.size(); });
    return is_over ? std::ranges::max(stages_, {}, &Stage::time).time : -1;
  }

  int most_held(int stage) const { return stages_[stage].most_held; }

 private:
  struct Message {
    int64_t micro_batch;
    int chunk;
    int time;
  };
  struct Stage {
    std::vector<PipelineTask> tasks;
    size_t next = 0;
    bool has_computed = false;
    int time = 0;
    int held = 0;
    int most_held = 0;
    std::map<bool, std::deque<Message>> inbox;
  };

  bool advance(int index) {
    Stage& stage = stages_[index];
    if (stage.next == stage.tasks.size()) return false;
    const auto [is_forward, micro_batch, own_chunk] = stage.tasks[stage.next];
    const int chunk = own_chunk * layout_.pipeline + index;
    const int step = is_forward ? 1 : -1;
    const auto exists = [&](int each) { return each >= 0 && each < layout_.chunks(); };
    if (!stage.has_computed) {
      if (std::deque<Message>& inbox = stage.inbox[is_forward]; exists(chunk - step)) {
        if (inbox.empty()) return false;
        EXPECT_EQ(std::pair(inbox.front().micro_batch, inbox.front().chunk), std::pair(micro_batch, chunk));
        stage.time = std::max(stage.time, inbox.front().time);
        inbox.pop_front();
      }
      stage.time += is_forward ? 1 : 2;
      stage.most_held = std::max(stage.most_held, stage.held += step);
      return stage.has_computed = true;
    }
    if (waits_for_all_posted_ && stage.next + 1 < stage.tasks.size()) {
      const PipelineTask& next = stage.tasks[stage.next + 1];
      if (may_receive_ahead(layout_, index, micro_batches_, next) && stage.inbox[next.is_forward].empty())
        return false;
    }
    if (exists(chunk + step)) {
      std::deque<Message>& inbox = stages_[(chunk + step) % layout_.pipeline].inbox[is_forward];
      if (std::ssize(inbox) > sends_under_way(layout_)) return false;
      inbox.push_back({micro_batch, chunk + step, stage.time});
    }
    stage.has_computed = false;
    ++stage.next;
    return true;
  }

  Layout layout_;
  int micro_batches_;
  bool waits_for_all_posted_;
  std::vector<Stage> stages_;
};

TEST(Pipeline, NoScheduleDeadlocksOrIdlesMoreThanItsEfficiencySays) {
  for (const int stages : {2, 3, 4, 8}) {
    for (const int virtual_stages : {1, 2, 3, 5}) {
      for (int count = 1; count <= 4 * stages + 1; ++count) {
        const Layout layout{.pipeline = stages, .virtual_stages = virtual_stages};
        SCOPED_TRACE(testing::PrintToString(std::tuple(stages, virtual_stages, count)));
        Simulation training(layout, count, true);
        ASSERT_DOUBLE_EQ(training.run(), 3.0 * count * virtual_stages / pipeline_efficiency(layout, count));
        for (int stage = 0; stage < stages; ++stage)
          ASSERT_EQ(training.most_held(stage), passes_under_way(layout, stage, count));
        ASSERT_GT(Simulation(layout, count, false).run(), 0);
        ASSERT_GT(Simulation(layout, count, true, true).run(), 0);
      }
    }
  }
  EXPECT_EQ(pipeline_efficiency({.pipeline = 5}, 16), 0.8);
  EXPECT_EQ(pipeline_efficiency({.pipeline = 5, .virtual_stages = 2}, 8), 0.8);
}

}  // namespace
}  // namespace deepscale
