#include <gmock/gmock.h>

#include <set>

#include "lib/base/error.h"
#include "lib/base/random.h"
#include "lib/job/spec.h"
#include "lib/model/presets.h"
#include "lib/training/identity.h"
#include "lib/training/schedule.h"
#include "tests/support/sample_job.h"
#include "tests/support/test_support.h"

namespace deepscale {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TrainSpec train_spec(const std::string& patch) {
  return parse_job(sample_job(R"({"train": )" + patch + "}")).train;
}

TEST(LearningRate, WarmsUpAndDecays) {
  const struct {
    const char* schedule;
    int64_t warmup, step;
    double rate;
  } cases[] = {{"constant", 0, 1, 1},  {"constant", 4, 1, 0.25}, {"constant", 4, 4, 1},
               {"constant", 4, 14, 1}, {"linear", 4, 5, 1},      {"linear", 4, 10, 0.5},
               {"linear", 4, 14, 0.1}, {"cosine", 0, 1, 1},      {"cosine", 4, 10, 0.5},
               {"cosine", 28, 14, 0.5}};
  for (const auto& each : cases) {
    EXPECT_NEAR(
        learning_rate({.lr = 1, .schedule = each.schedule, .warmup_steps = each.warmup}, each.step, 14),
        each.rate, 1e-12)
        << each.schedule << " at " << each.step;
  }
}

TEST(LearningRate, StaysAboveItsFloor) {
  const struct {
    const char* schedule;
    int64_t decay, step;
    double rate;
  } cases[] = {{"wsd", 4, 1, 0.4},     {"wsd", 4, 3, 0.75},    {"wsd", 4, 11, 1},     {"wsd", 4, 12, 0.85},
               {"wsd", 4, 14, 0.55},   {"wsd", 0, 13, 1},      {"wsd", 0, 14, 0.7},   {"wsd", 99, 10, 0.7},
               {"linear", 0, 10, 0.7}, {"cosine", 0, 10, 0.7}, {"cosine", 0, 99, 0.4}};
  for (const auto& each : cases) {
    const OptimizerSpec optimizer{
        .lr = 1, .schedule = each.schedule, .warmup_steps = 4, .decay_steps = each.decay, .min_lr = 0.4};
    EXPECT_NEAR(learning_rate(optimizer, each.step, 14), each.rate, 1e-12)
        << each.schedule << " at " << each.step;
  }
}

TEST(TrainSpec, RefusesControlsThatWouldHaveNoEffect) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"optimizer": {"decaySteps": 5}})", "decaySteps: has no effect unless schedule is wsd"},
      {R"({"optimizer": {"minLr": 1}})", "minLr: must be at most lr"},
      {R"({"checkpoint": {"keepBest": true}})", "keepBest: needs a validation loss"},
      {R"({"exportDtype": "int8"})", "exportDtype: must be one of"},
      {R"({"lora": {"alpha": 8}})", "lora.rank: is required"},
      {R"({"lora": {"rank": 8, "dropout": 1}})", "lora.dropout: must be below 1"},
      {R"({"lora": {"rank": 8, "targets": []}})", "lora.targets: is empty"},
      {R"({"model": {}, "lora": {"rank": 8, "targets": ["self_attn.q_proj", "proj"]}})",
       "targets: proj is no layer that takes an adapter. This model has down_proj, gate_proj, k_proj"},
      {R"({"model": {}, "lora": {"rank": 8, "targets": ["lm_head"]}})", "targets: lm_head is no layer"},
      {R"({"model": {"model_type": "mixtral"}, "lora": {"rank": 8, "targets": ["w1"]}})",
       "Name w1, w3 and w2 together"}};
  for (const auto& [patch, message] : cases)
    EXPECT_THAT(complaint_of([&] { train_spec(patch); }), HasSubstr(message));
}

TEST(Identity, HoldsTheAdaptersAndARandomModelsSeed) {
  const auto identity = [](const char* patch) {
    TrainSpec spec = train_spec(patch);
    spec.data.sequence_length = 16;
    return run_identity(spec, *find_preset("125M"), {}, {});
  };
  const Json stored = Json::parse(to_text(identity(R"({"lora": {"rank": 8}})")));
  const auto forced = [&](const char* patch) {
    return complaint_of([&] { check_resumable(stored, identity(patch), true, "c"); });
  };
  EXPECT_EQ(forced(R"({"lora": {"rank": 8, "alpha": 16, "dropout": 0.1}})"), "accepted");
  EXPECT_THAT(forced(R"({"lora": {"rank": 4}})"), HasSubstr("the job has adapters of rank 4 and alpha 8"));
  EXPECT_THAT(forced(R"({"lora": {"rank": 8, "targets": ["q_proj"]}})"), HasSubstr("alpha 16 on q_proj"));
  EXPECT_THAT(forced(R"({"lora": {"rank": 8}, "seed": 1})"), HasSubstr("starts from other weights"));
  EXPECT_THAT(forced("{}"), HasSubstr("the job has no adapters"));
}

std::vector<int64_t> samples_of_step(const TrainSpec& spec, int64_t samples, int64_t step) {
  std::vector<int64_t> indexes(spec.global_batch_size);
  for (int64_t slot = 0; slot < spec.global_batch_size; ++slot)
    indexes[slot] = sample_index(spec, samples, step, slot);
  return indexes;
}

TEST(Samples, WrapAtTheEnd) {
  const TrainSpec spec = train_spec(R"({"globalBatchSize": 4, "data": {"shuffle": false}})");
  EXPECT_THAT(samples_of_step(spec, 6, 2), ElementsAre(4, 5, 0, 1));
  EXPECT_THAT(samples_of_step(spec, int64_t{1} << 40, 2'000'000'001), testing::Contains(8'000'000'003));
}

TEST(Samples, AreShuffledAnewForEachEpochAndSeed) {
  const TrainSpec spec = train_spec("{}");
  const auto first = samples_of_step(spec, 24, 1);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 24);
  EXPECT_FALSE(std::ranges::is_sorted(first));
  EXPECT_NE(first, samples_of_step(spec, 24, 2));
  EXPECT_NE(first, samples_of_step(train_spec(R"({"seed": 1})"), 24, 1));
}

TEST(Random, PermutesEverySize) {
  for (uint64_t size = 1; size < 300; ++size) {
    std::set<uint64_t> seen;
    for (uint64_t i = 0; i < size; ++i) seen.insert(random_permutation(7, size, i));
    ASSERT_EQ(seen.size(), size);
    ASSERT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(Random, IsNormal) {
  constexpr int kDraws = 100'000;
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double value = random_normal(random_stream(0, "weight"), i);
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / kDraws, 0, 0.01);
  EXPECT_NEAR(squares / kDraws, 1, 0.02);
}

TEST(Random, IsSplitMix64) { EXPECT_EQ(random_bits(0, 0), 0xE220A8397B1DCDAF); }

TEST(Identity, DecidesWhatMayResume) {
  const auto identity = [](const char* patch, const char* model, const char* weights, const char* data) {
    TrainSpec spec = train_spec(patch);
    spec.data.sequence_length = 16;
    return run_identity(spec, *find_preset(model), {"samples", weights}, {"samples", data});
  };
  const Json stored = Json::parse(to_text(identity("{}", "125M", "w", "d")));
  const struct {
    Json wanted;
    const char* normally;
    const char* forced;
  } cases[] = {
      {identity(R"({"steps": 9, "microBatchSize": 2, "precision": "bf16", "data": {"path": "b"}})", "125M",
                "w", "d"),
       "accepted", "accepted"},
      {identity(R"({"globalBatchSize": 4})", "125M", "w", "d"), "train.globalBatchSize was 24 and is now 4",
       "accepted"},
      {identity(R"({"optimizer": {"lr": 0.5}})", "125M", "w", "d"), "train.optimizer.lr was 0.0003",
       "accepted"},
      {identity(R"({"seed": 2})", "125M", "w", "d"), "train.seed", "accepted"},
      {identity("{}", "125M", "w", "other"), "train.data.path holds other tokens", "accepted"},
      {identity("{}", "350M", "w", "d"), "another model", "train.model.hidden_size was 768 and is now 1024"},
      {identity("{}", "125M", "other", "d"), "another model", "starts from other weights"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(complaint_of([&] { check_resumable(stored, each.wanted, false, "c"); }),
                HasSubstr(each.normally));
    EXPECT_THAT(complaint_of([&] { check_resumable(stored, each.wanted, true, "c"); }),
                HasSubstr(each.forced));
  }
  Json sampled = stored;
  for (const char* input : {"data", "model"}) sampled[input].erase("checksum");
  EXPECT_NO_THROW(check_resumable(sampled, stored, false, "c"));
  sampled["data"]["fingerprint"] = "other";
  EXPECT_THROW(check_resumable(sampled, stored, false, "c"), InputError);
}

}  // namespace
}  // namespace deepscale
