#include <gmock/gmock.h>

#include "lib/model/presets.h"
#include "lib/planner/admission.h"
#include "lib/planner/fabric.h"
#include "lib/planner/outlook.h"
#include "lib/planner/units.h"
#include "lib/recovery/resize.h"
#include "tests/support/sample_job.h"
#include "tests/support/test_support.h"

namespace deepscale::planner {
namespace {

using testing::HasSubstr;

ModelBlocks preset(const char* name) { return ModelBlocks(find_preset(name).value()); }
Hardware h100() { return find_hardware("p5.48xlarge").value(); }

Workload workload(Layout layout, ZeroSpec zero = {}, const char* engine = "deepscale") {
  return {{.layout = layout, .global_batch_size = 256, .zero = zero}, engine_named(engine), 4096, 8};
}

TEST(Presets, HaveThePublishedCounts) {
  const struct {
    const char* name;
    int64_t all;
    int64_t active;
  } cases[] = {{"gpt2", 124'439'808, 124'439'808},
               {"OPT-350m", 331'196'416, 331'196'416},
               {"mixtral-8x7b", 46'702'792'704, 12'879'925'248},
               {"DeepSeek-Coder-V2-Lite", 15'706'484'224, 2'661'150'208},
               {"gpt-neox-20b", 20'554'567'680, 20'554'567'680},
               {"mistral-7b", 7'248'023'552, 7'248'023'552},
               {"mistral-nemo-12b", 12'247'782'400, 12'247'782'400},
               {"qwen2.5-0.5b", 494'032'768, 494'032'768},
               {"qwen2.5-72b", 72'706'203'648, 72'706'203'648},
               {"qwen3-0.6b", 596'049'920, 596'049'920},
               {"qwen3-8b", 8'190'735'360, 8'190'735'360},
               {"qwen3-30b-a3b", 30'532'122'624, 3'353'032'704},
               {"phi-3-medium", 13'960'238'080, 13'960'238'080},
               {"gemma-3-1b", 999'885'952, 999'885'952},
               {"gemma-3-27b", 27'009'346'304, 27'009'346'304}};
  for (const auto& each : cases) {
    const ModelBlocks model = preset(each.name);
    EXPECT_EQ(model.parameters(), each.all) << each.name;
    EXPECT_EQ(model.active_parameters(), each.active) << each.name;
    EXPECT_EQ(model.holdings({}).on(model.stages(1)[0]).total(), each.all) << each.name;
  }
}

TEST(Memory, HoldsFrozenWeightsOnceAndSplitsThemUnderZero3) {
  const ModelBlocks model = preset("8B");
  constexpr int64_t kAdapters = 41'943'040;  // as PEFT counts those of rank 16
  Workload work = workload({16}, {2});
  work.lora = LoraSpec{16};
  EXPECT_EQ(checkpoint_bytes(model, work), 12 * kAdapters);
  EXPECT_EQ(estimate_memory(model, work).states(), 2 * model.parameters() + (2 + 1) * kAdapters);
  work.zero.stage = 3;
  EXPECT_EQ(estimate_memory(model, work).states(), (2 * model.parameters() + 18 * kAdapters) / 16);
}

TEST(Timing, LaunchesOneProductForAllExpertsWhereTheGpuHasIt) {
  const Workload work = workload({64}, {3});
  const auto launches = [&](const char* name) {
    return estimate(preset("qwen3-30b-a3b"), work, find_hardware(name).value()).timing.launch;
  };
  EXPECT_LT(10 * launches("H100"), launches("A100-80GB"));
}

TEST(Search, DefaultsToAMicroBatchThatPaysAndLeavesRoom) {
  Workload work = workload({8}, {1});
  work.sequence_length = 512;
  work.micro_batch_size = default_micro_batch(preset("1B"), work, h100());
  const Estimate chosen = estimate(preset("1B"), work, h100());
  EXPECT_EQ(32 % work.micro_batch_size, 0);
  EXPECT_LT(chosen.memory.total(), 0.8 * chosen.usable);
  work.micro_batch_size = 1;
  EXPECT_LT(chosen.timing.total(), estimate(preset("1B"), work, h100()).timing.total() / 2);
  EXPECT_EQ(default_micro_batch(preset("70B"), work, h100()), 1);
}

TEST(Memory, HasEachEnginesStates) {
  const ModelBlocks model = preset("8B");
  const struct {
    const char* engine;
    ZeroSpec zero;
    Precision precision;
    double on_device;  // bytes for each parameter, on 16 ranks
    double offloaded;  // on a node of 8
  } cases[] = {{"megatron", {1}, Precision::kBf16, 6 + 12 / 16.0, 0},
               {"deepspeed", {0}, Precision::kBf16, 16, 0},
               {"deepspeed", {2}, Precision::kBf16, 2 + 14 / 16.0, 0},
               {"deepspeed", {2}, Precision::kFp32, 4 + 16 / 16.0, 0},
               {"deepspeed", {2, true}, Precision::kBf16, 2, 8},
               {"deepscale", {2}, Precision::kFp32, 4 + 12 / 16.0, 0},
               {"deepscale", {3, true, true}, Precision::kBf16, 0, 9}};
  for (const auto& each : cases) {
    Workload work = workload({16}, each.zero, each.engine);
    work.precision = each.precision;
    const Memory memory = estimate_memory(model, work);
    EXPECT_EQ(memory.states(), each.on_device * model.parameters()) << each.engine << each.zero.stage;
    EXPECT_EQ(memory.offloaded, each.offloaded * model.parameters()) << each.engine << each.zero.stage;
  }
}

TEST(Memory, OfActivationsFallsWithTensorsAndRecomputeButNotWithDataOrStages) {
  const ModelBlocks model = preset("70B");
  const auto activations = [&](Layout layout, bool recompute = false) {
    Workload work = workload(layout, {1}, "megatron");
    work.recompute = recompute;
    return estimate_memory(model, work).activations;
  };
  const double plain = activations({8});
  EXPECT_EQ(activations({64}), plain);
  EXPECT_NEAR(activations({8, 1, 4}) / plain, 1, 0.05);
  EXPECT_NEAR(activations({8, 8}) / plain, 1 / 8.0, 0.01);
  EXPECT_LT(activations({8}, true) / plain, 0.11);
}

TEST(Fabric, MovesARingAtTheSpeedOfItsNarrowestLink) {
  Hardware hardware = h100();
  hardware.network_latency = 0;
  const Fabric fabric(hardware, 8);
  EXPECT_EQ(fabric.ring({1, 1}, 1e12), 0);
  EXPECT_NEAR(fabric.ring({8, 1}, 1e12), 7 / 8.0 * 1000 / (450 * 0.75), 1e-3);
  EXPECT_NEAR(fabric.ring({2, 8}, 1e12), 1 / 2.0 * 1000 / (50 * 0.5 / 1.2), 1e-3);
  EXPECT_NEAR(fabric.ring({16, 1}, 1e12), 15 / 16.0 * 1000 / (8 * 50 * 0.5 / 1.2), 1e-3);
  const Fabric rack(find_hardware("p6e-gb200.36xlarge").value(), 4);
  EXPECT_NEAR(rack.ring({72, 1}, 1e12), 71 / 72.0 * 1000 / (900 * 0.75), 1e-3);
}

TEST(Timing, NamesWhatLimitsALayout) {
  const struct {
    const char* model;
    const char* hardware;
    Layout layout;
    ZeroSpec zero;
    const char* limit;
  } cases[] = {{"8B", "p5.48xlarge", {8}, {1}, "compute"},
               {"125M", "p5.48xlarge", {2, 4}, {}, "launch"},
               {"70B", "p5.48xlarge", {64, 1, 16}, {1}, "bubble"},
               {"70B", "p4d.24xlarge", {64, 8}, {3}, "data"},
               {"70B", "g6e.48xlarge", {1, 8}, {}, "tensor"},
               {"mixtral-8x7b", "p4d.24xlarge", {8, 8, 1, 8}, {1}, "expert"}};
  for (const auto& each : cases) {
    const Estimate found =
        estimate(preset(each.model), workload(each.layout, each.zero), *find_hardware(each.hardware));
    EXPECT_EQ(found.limit().key, each.limit);
  }
}

TEST(Timing, ChargesForRecomputeAndOffload) {
  const ModelBlocks model = preset("8B");
  Workload work = workload({8}, {2});
  const Timing plain = estimate_timing(model, work, h100());
  work.recompute = work.zero.offload_optimizer = true;
  const Timing frugal = estimate_timing(model, work, h100());
  EXPECT_NEAR(frugal.compute / plain.compute, 4 / 3.0, 0.05);
  EXPECT_EQ(plain.offload, 0);
  // 32 micro-batches' gradients go down, and the weights come up once.
  EXPECT_NEAR(frugal.offload, model.parameters() / 8.0 * (32 * 4 + 2) / 50e9, 1e-6);
}

TEST(PipelineWeight, IsTheBytesOfAHopOverThoseOfARing) {
  const ModelBlocks model = preset("8B");
  const double hop = 2.0 * 64 * 4096 * 4096 * 2;  // 64 micro-batches there and back
  const double ring = 3 / 4.0 * model.parameters() / 2 * (4 + 2);
  EXPECT_NEAR(pipeline_weight(model, workload({4, 8, 2}, {1})).value(), hop / ring, 1e-3);
  EXPECT_FALSE(pipeline_weight(model, workload({4, 8})));
  EXPECT_FALSE(pipeline_weight(model, workload({1, 8, 4})));
}

TEST(Search, ListsWhatFitsFastestFirstAndKeepsWhatIsGiven) {
  Workload work = workload({64}, {1});
  work.micro_batch_size = 2;
  const auto found = search(preset("70B"), work, h100(), {.micro_batch = false, .zero_stage = false});
  ASSERT_GT(found.size(), 3);
  EXPECT_TRUE(std::ranges::is_sorted(found, {}, [](const Estimate& each) { return each.timing.total(); }));
  for (const Estimate& each : found) {
    EXPECT_TRUE(each.fits() && each.work.layout.ranks() == 64 && each.work.layout.tensor <= 8);
    EXPECT_TRUE(each.work.micro_batch_size == 2 && each.work.zero.stage == 1);
  }
}

TEST(Search, GoesOnToOffloadAndMoreNodesForARemedy) {
  EXPECT_THAT(remedy(preset("8B"), workload({8}), h100()), testing::StartsWith("This fits: parallelism"));
  EXPECT_THAT(remedy(preset("70B"), workload({8}), h100()), HasSubstr("zero.offloadOptimizer: true"));
  EXPECT_THAT(remedy(preset("405B"), workload({8}), h100()),
              HasSubstr("No layout fits on 1 node. This does: nodes: 16,"));
}

TEST(Outlook, RecommendsYoungsIntervalAndNoOtherDoesBetter) {
  const ModelBlocks model = preset("70B");
  Workload work = workload({64, 8, 4}, {1}, "megatron");
  work.steps = 100'000;
  const Estimate found = estimate(model, work, h100());
  const Reliability reliability{
      .node_days_between_failures = 256, .restart_seconds = 300, .save_seconds = 30};
  const Outlook best = outlook_of(model, found, h100(), reliability, {});
  EXPECT_EQ(best.seconds_between_failures, kSecondsPerDay);
  const double interval = std::sqrt(2 * 30 * kSecondsPerDay);
  EXPECT_NEAR(best.every_steps * found.timing.total(), interval, found.timing.total());
  EXPECT_NEAR(best.goodput, 1 - 30 / interval - (interval / 2 + 300) / kSecondsPerDay, 0.001);
  EXPECT_NEAR(best.days.value() * best.tokens_per_day / (100'000.0 * 256 * 4096), 1, 1e-9);
  for (const int64_t other : {best.every_steps / 2, best.every_steps * 2})
    EXPECT_LT(outlook_of(model, found, h100(), reliability, other).goodput, best.goodput);
}

TEST(Outlook, CountsTheCopyInMemoryWhereTheHostsHaveRoomForIt) {
  const ModelBlocks model = preset("70B");
  Workload work = workload({16, 8, 4}, {1});
  const Estimate without = estimate(model, work, h100());
  work.memory_copy = MemoryCopy::kAuto;
  const Estimate with = estimate(model, work, h100());
  EXPECT_NEAR(with.memory.host - without.memory.host, 4 * 13.2e9, 0.2e9);  // 512 GPUs

  const Outlook before = outlook_of(model, without, h100(), {}, 1000);
  const Outlook after = outlook_of(model, with, h100(), {}, 1000);
  EXPECT_NEAR((1 - after.goodput) / (1 - before.goodput), 0.15, 0.05);
  EXPECT_GT(outlook_of(model, with, h100(), {.save_seconds = 1}, {}).best_every_steps,
            2 * outlook_of(model, without, h100(), {.save_seconds = 1}, {}).best_every_steps);

  Hardware small = h100();
  small.host_memory = 60e9;
  EXPECT_EQ(estimate(model, work, small).memory.copies, 0);
  EXPECT_TRUE(estimate(model, work, small).fits());
  work.memory_copy = MemoryCopy::kAlways;
  EXPECT_FALSE(estimate(model, work, small).fits());
}

TEST(Hardware, IsToldByANodesLabels) {
  constexpr const char* kType = "node.kubernetes.io/instance-type";
  constexpr const char* kProduct = "nvidia.com/gpu.product";
  constexpr const char* kMemory = "nvidia.com/gpu.memory";
  const struct {
    Labels labels;
    const char* device;
    double gib;
  } cases[] = {{{{kType, "p4d.24xlarge"}}, "A100-40GB", 40},
               {{{kType, "other"}, {kProduct, "NVIDIA-H100-80GB-HBM3"}}, "H100", 80},
               {{{kProduct, "NVIDIA L40S"}}, "L40S", 44.7},
               {{{kProduct, "NVIDIA-GB200"}}, "GB200", 185},
               {{{kProduct, "Tesla-T4"}, {kMemory, "15360"}}, "Tesla-T4", 15},
               {{{kProduct, "A100-SXM4-40GB-MIG-1g.5gb"}}, "", 0},
               {{{kType, "m5.large"}, {kMemory, "much"}}, "", 0}};
  for (const auto& each : cases) {
    const Hardware found = hardware_of(each.labels).value_or(Hardware());
    EXPECT_EQ(found.device, each.device);
    EXPECT_DOUBLE_EQ(found.memory / kGiB, each.gib) << each.device;
  }
  for (const std::string& name : hardware_names())
    EXPECT_GT(find_hardware(name).value().link_bandwidth, 0) << name;
}

TEST(Hardware, RefusesAWrongDescriptionByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"base": "H100", "networkGBps": 12.5})", "accepted"},
      {R"({"kind": "cpu", "memoryGiB": 8, "tflops": 0.2})", "accepted"},
      {R"({"kind": "cpu", "memoryGiB": 8})", "tflops: is required"},
      {R"({"kind": "cpu", "memoryGiB": 8, "tflops": 1, "devicesPerNode": 2})",
       "devicesPerNode: has no effect"},
      {R"({"base": "H101"})", "base: must be one of"},
      {R"({"base": "H100", "memoryGB": 1})", "Did you mean"},
      {R"({"base": "H100", "tflops": 989e12})", "tflops: is far from any machine's"},
      {R"({"memoryGiB": 80, "tflops": 989})", "memoryGBps: is required"}};
  for (const auto& [text, complaint] : cases)
    EXPECT_THAT(complaint_of([&] { parse_hardware(Json::parse(text), "mine"); }), HasSubstr(complaint));
}

TEST(Choice, LetsAJobShrinkToItsMinNodes) {
  const ModelBlocks model = preset("8B");
  for (const int fewest : {1, 2, 3}) {
    Json object = sample_job(R"({"nodes": 4, "slotsPerNode": 8, "parallelism": {"auto": true},
      "train": {"model": "8B", "globalBatchSize": 48, "data": {"sequenceLength": 2048}}})");
    object["spec"]["minNodes"] = fewest;
    const JobSpec job = parse_job(object);
    const JobSpec settled = with_choice(job, choose(job, model, h100()));
    EXPECT_EQ(settled.layout.ranks(), 32);
    EXPECT_EQ(smallest_size(settled), fewest);
    EXPECT_EQ(check_memory(settled, model, h100()), "");
  }
}

}  // namespace
}  // namespace deepscale::planner
