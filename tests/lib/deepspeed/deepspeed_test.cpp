#include <gmock/gmock.h>

#include "lib/base/hjson.h"
#include "lib/base/text.h"
#include "lib/deepspeed/overrides.h"
#include "lib/deepspeed/training.h"
#include "lib/model/presets.h"
#include "lib/training/identity.h"
#include "tests/support/test_support.h"

namespace deepscale::deepspeed {
namespace {

using testing::HasSubstr;

Json hjson(const std::string& text) { return parse_config(text, "c.json"); }

/// Both texts are the insides of objects.
Training with_config(const std::string& config, const std::string& train = "", const Layout& layout = {2},
                     int full_ranks = 0) {
  return training_from(hjson("{model: '125M', data: {path: 'a.txt'}, steps: 100, " + train + "}"),
                       hjson("{" + config + "}"), layout, full_ranks);
}

Training with_batch(const std::string& config, const std::string& train = "") {
  return with_config("train_batch_size: 8, " + config, train);
}

TEST(Hjson, ReadsWhatDeepSpeedReads) {
  const std::pair<const char*, const char*> cases[] = {
      {"\xEF\xBB\xBF// why\r\n{a: 1, /* b: 2 */ 'c': [1, 2,], # d\r\n}", R"({"a":1,"c":[1,2]})"},
      {"a: 5e8\nb: 1e12\nc: -0.5 // half", R"({"a":500000000,"b":1000000000000.0,"c":-0.5})"},
      {"a: cpu # not a comment\nb: true story\nc: 01",
       R"({"a":"cpu # not a comment","b":"true story","c":"01"})"},
      {R"({"a": 'it\'s "x"', "b": "\u00e9\\" "c": null})", R"({"a":"it's \"x\"","b":"é\\","c":null})"},
      {"a:\n  '''\n  one\n   two\n  '''", R"({"a":"one\n two"})"},
  };
  for (const auto& [text, json] : cases) EXPECT_EQ(to_text(hjson(text)), json);
}

TEST(Hjson, NamesTheLineOfAFault) {
  const std::pair<std::string, const char*> cases[] = {
      {" # nothing\n", "c.json:2: is empty"},
      {"[1]", "c.json:1: is a list"},
      {"{\na: 1\n\"a\": 2}", "c.json:3: \"a\" is given twice"},
      {"{\r\na: {\r\nb: 1", "c.json:2: this { is never closed"},
      {"{a: True}", "so \"True}\" is one value"},
      {"{\na: [1, 2\n}", "c.json:2: this [ is never closed"},
      {"{a: 1}\n}", "c.json:2: there is more"},
      {"{\na: ,}", "c.json:2: found , where a value"},
      {"{a: 1,,}", "found , where a key"},
      {"{\n\"a\" 1}", "c.json:2: the key \"a\" must be followed by :"},
      {"{a: \"x\n}", "no closing quote"},
      {R"({a: "C:\data"})", "bad escape"},
      {"{a: 1 /* }", "no closing */"},
      {std::string("{\0}\0", 4), "UTF-16"},
      {"a: " + std::string(100'000, '['), "nested more than 64 deep"},
  };
  for (const auto& [text, fault] : cases) EXPECT_THAT(complaint_of([&] { hjson(text); }), HasSubstr(fault));
}

TEST(Hjson, ReadsUtf16) {
  EXPECT_EQ(hjson(std::string("\xFF\xFE#\0\r\0\n\0k\0:\0\xE9\0", 14)), Json({{"k", "é"}}));
}

TEST(Hjson, KeepsTheNumbersOfOtherConfigsAsWritten) {
  EXPECT_EQ(to_text(parse_hjson("{a: 1.0, b: 2, b: 2}", "c.json")), R"({"a":1.0,"b":2})");
  EXPECT_THAT(complaint_of([] { parse_hjson("{b: 2,\nb: 3}", "c.json"); }),
              HasSubstr("c.json:2: \"b\" is given twice"));
  EXPECT_THAT(complaint_of([] { parse_hjson("{\na: None, b: 3\n}", "c.json"); }),
              HasSubstr("c.json:2: \"None\" is no number"));
}

TEST(ConfigNumbers, MayStandInQuotes) {
  const TrainSpec spec = with_config(
                             "train_batch_size: '2.4e1', "
                             "optimizer: {type: 'Adam', params: {lr: '1e-4', betas: ['0.5', '0.75']}}")
                             .spec;
  EXPECT_EQ(spec.global_batch_size, 24);
  EXPECT_EQ(spec.optimizer.lr, 1e-4);
  EXPECT_THAT(spec.optimizer.betas, testing::ElementsAre(0.5, 0.75));
}

TEST(ConfigOverrides, SetMergeAndRemove) {
  const Json config = hjson("{a: {b: 1, c: [1, 2]}, d: 2}");
  EXPECT_EQ(with_overrides(config, nullptr), config);
  EXPECT_EQ(with_overrides(config, hjson("{a.c.1: 3, d: null, e.f: 'x', g.h: null, a: {i: 4}}")),
            hjson("{a: {b: 1, c: [1, 3], i: 4}, e: {f: 'x'}}"));
  for (const auto& [overrides, fault] : {std::pair{"d.x: 1", "overrides.d.x: d is 2, which has no keys"},
                                         {"a.c.2: 1", "a.c is a list of 2 items"},
                                         {"a..b: 1", "empty part"}}) {
    EXPECT_THAT(complaint_of([&] { with_overrides(config, hjson(overrides)); }), HasSubstr(fault));
  }
}

TEST(ConfigBatch, FollowsFromAnyTwoSizesAndSurvivesShrinking) {
  const struct {
    const char *config, *train;
    Layout layout;
    int full_ranks;
    int64_t global, micro;
  } cases[] = {
      {"train_batch_size: 24", "", {2}, 0, 24, 12},
      {"train_batch_size: 24", "microBatchSize: 3", {2}, 0, 24, 3},
      {"train_batch_size: 24, gradient_accumulation_steps: 3", "", {2}, 0, 24, 4},
      {"train_batch_size: 24, train_micro_batch_size_per_gpu: 'auto'", "", {2}, 0, 24, 1},
      {"train_micro_batch_size_per_gpu: 4", "", {2, 2}, 4, 8, 4},
      {"train_micro_batch_size_per_gpu: 4", "globalBatchSize: 24", {2}, 0, 24, 4},
      {"train_batch_size: 'auto', gradient_accumulation_steps: 2", "globalBatchSize: 24", {2}, 0, 24, 6},
      {"train_batch_size: 'auto'", "globalBatchSize: 24", {2}, 0, 24, 1},
      {"train_micro_batch_size_per_gpu: 4, gradient_accumulation_steps: 3", "", {2, 2}, 8, 48, 4},
      {"train_micro_batch_size_per_gpu: 4", "", {2}, 3, 12, 3},
      {"train_batch_size: 24", "", {2}, 4, 24, 6},
  };
  for (const auto& each : cases) {
    const TrainSpec spec = with_config(each.config, each.train, each.layout, each.full_ranks).spec;
    EXPECT_EQ(std::pair(spec.global_batch_size, spec.micro_batch_size), std::pair(each.global, each.micro))
        << each.config << " with " << each.train;
  }
  for (const auto& [config, fault] :
       {std::pair{"gradient_accumulation_steps: 2", "spec.train.globalBatchSize: is required"},
        {"train_batch_size: 7", "train_batch_size is 7, but"},
        {"train_batch_size: 8, train_micro_batch_size_per_gpu: 2, gradient_accumulation_steps: 1",
         "2 data-parallel ranks is 4"},
        {"train_micro_batch_size_per_gpu: 2e9, gradient_accumulation_steps: 2e9", "too many"}}) {
    EXPECT_THAT(complaint_of([&] { with_config(config); }), HasSubstr(fault));
  }
}

TEST(ConfigSettings, HaveDeepSpeedsDefaultsUnlessAutoOrInTrain) {
  const TrainSpec plain = with_batch("optimizer: {type: 'adam'}").spec;
  EXPECT_EQ(plain.optimizer.lr, 1e-3);
  EXPECT_EQ(plain.optimizer.betas[1], 0.999);
  EXPECT_EQ(plain.optimizer.weight_decay, 0);
  EXPECT_EQ(plain.optimizer.schedule, "constant");
  EXPECT_EQ(plain.precision, Precision::kFp32);

  const TrainSpec open =
      with_batch(
          "optimizer: {type: 'AdamW', params: {lr: 'auto', betas: 'auto'}}, bf16: {enabled: 'auto'},"
          "scheduler: {type: 'WarmupDecayLR', params: {warmup_max_lr: 'auto', warmup_num_steps: 'auto'}}",
          "optimizer: {lr: 0.5, warmupSteps: 7, weightDecay: 0.2, clipNorm: 3}")
          .spec;
  EXPECT_EQ(open.optimizer.lr, 0.5);
  EXPECT_EQ(open.optimizer.betas[1], 0.95);
  EXPECT_EQ(open.optimizer.weight_decay, 0.2);
  EXPECT_EQ(open.optimizer.warmup_steps, 7);
  EXPECT_EQ(open.optimizer.clip_norm, 3);
  EXPECT_EQ(open.precision, std::nullopt);

  const TrainSpec old =
      with_batch("zero_optimization: {stage: 2, cpu_offload: true}, bfloat16: {enabled: true}").spec;
  EXPECT_TRUE(old.zero.offload_optimizer);
  EXPECT_EQ(old.precision, Precision::kBf16);
  EXPECT_EQ(old.optimizer.schedule, "cosine");
  EXPECT_EQ(with_batch("zero_optimization: true").spec.zero.stage, 1);
}

TEST(ConfigSettings, AreRefusedByKey) {
  const struct {
    const char *config, *train, *fault;
  } cases[] = {
      {"", "globalBatchSize: 4", "train_batch_size: 8 conflicts with spec.train.globalBatchSize, which is 4"},
      {"", "globalBatchSize: 8", "accepted"},
      {"gradient_clipping: 0", "optimizer: {clipNorm: 1}", "gradient_clipping: 0 conflicts"},
      {"fp16: {enabled: true}", "precision: 'bf16'", "fp16.enabled: true conflicts"},
      {"bf16: {enabled: false}", "precision: 'bf16'", "bf16.enabled: false conflicts"},
      {"zero_optimization: {stage: 2}", "zero: {stage: 3}", "stage: 2 conflicts"},
      {"scheduler: {type: 'WarmupLR'}", "optimizer: {schedule: 'cosine'}", "\"WarmupLR\" conflicts"},
      {"scheduler: {type: 'WarmupDecayLR'}", "optimizer: {lr: 0.1}",
       "the default of scheduler.params.warmup_max_lr"},
      {"fp16: {enabled: true}, bf16: {enabled: true}", "", "bf16.enabled: cannot be true together"},
      {"optimizer: {type: 'Lamb'}", "", "optimizer.type: the built-in trainer has Adam and AdamW, not Lamb"},
      {"optimizer: {type: 'Adam', params: {max_grad_norm: 1}}", "", "Use gradient_clipping"},
      {"optimizer: {type: 'Adam', params: {amsgrad: true}}", "", "optimizer.params.amsgrad"},
      {"optimizer: {type: 'Adam', params: {bias_correction: false}}", "", "supports only true"},
      {"optimizer: {type: 'Adam', params: {lr: 'fast'}}", "", "optimizer.params.lr: must be a number"},
      {"optimizer: 3", "", "deepspeedConfig.optimizer: must be a mapping"},
      {"", "optimizer: 3", "spec.train.optimizer: must be a mapping"},
      {"scheduler: {type: 'OneCycle'}", "", "scheduler.type: must be one of"},
      {"zero_optimization: {stage: 3, offload_param: {device: 'nvme'}}", "", "offload_param.device"},
      {"tensor_parallel: {autotp_size: 2}", "", "autotp_size: is 2, but spec.parallelism.tensor"},
      {"sparse_attention: {mode: 'fixed'}", "", "deepspeedConfig.sparse_attention"},
      {"torch_autocast: {enabled: true}", "", "deepspeedConfig.torch_autocast"},
      {"torch_autocast: {enabled: false}", "", "accepted"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(complaint_of([&] { with_batch(each.config, each.train); }), HasSubstr(each.fault));
  }
}

TEST(ConfigSettings, WarnOfEveryKeyWithoutEffect) {
  EXPECT_THAT(with_batch("gradient_clipping: 1, bf16: {enabled: true}").warnings, testing::IsEmpty());
  const std::pair<const char*, const char*> cases[] = {
      {"gradient_cliping: 1", "Did you mean gradient_clipping?"},
      {"zero_optimization: {stge: 1}", "Did you mean zero_optimization.stage?"},
      {"round_robin_gradients: true", "Move it into zero_optimization"},
      {"fp16: {gradient_clipping: 1}", "Move it to the top level"},
      {"zero_optimization.stage: 3", "a section of its own"},
      {"steps_per_print: 1, zero_optimization: {overlap_comm: true}",
       "steps_per_print, zero_optimization.overlap_comm"},
      {"zero_optimization: {stage: 2, offload_param: {device: 'cpu'}}",
       "offload_param: has no effect at stage 2"},
      {"activation_checkpointing: {partition_activations: true}", "Set spec.train.recompute"},
      {"optimizer: {type: 'Adam', params: {lr: 0.1}}, scheduler: {type: 'WarmupDecayLR'}",
       "optimizer.params.lr: has no effect"},
      {"scheduler: {type: 'WarmupLR', params: {total_num_steps: 9}}",
       "total_num_steps: has no effect on WarmupLR"},
  };
  for (const auto& [config, warning] : cases) {
    EXPECT_THAT(join(with_batch(config).warnings, "\n"), HasSubstr(warning));
  }
}

TEST(ConfigSettings, ThatOnlyPodsCanReadLeaveTheLeastBatch) {
  const Json train = hjson("{model: '125M', data: {path: 'a'}, steps: 1, zero: {offloadParameters: true}}");
  EXPECT_EQ(training_before_config(train, {6}).global_batch_size, 6);
  EXPECT_THAT(complaint_of([] { training_before_config(hjson("stepz: 1"), {}); }),
              HasSubstr("Did you mean steps"));
}

TEST(ConfigSettings, ArePartOfTheIdentityOnEitherSide) {
  const auto identity = [](const char* config) {
    TrainSpec spec = with_batch(config, "optimizer: {schedule: 'constant', warmupSteps: 4}").spec;
    spec.data.sequence_length = 16;
    return run_identity(spec, *find_preset("125M"), {}, {});
  };
  const Json own = identity("");
  const Json theirs = identity("scheduler: {type: 'WarmupLR'}");
  EXPECT_EQ(own["optimizer"].size(), 7);
  EXPECT_THAT(complaint_of([&] { check_resumable(own, theirs, false, "c"); }), HasSubstr("was unset"));
  EXPECT_THAT(complaint_of([&] { check_resumable(theirs, own, false, "c"); }), HasSubstr("is now unset"));
}

}  // namespace
}  // namespace deepscale::deepspeed
