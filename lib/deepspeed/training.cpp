#include "lib/deepspeed/training.h"

#include <algorithm>
#include <cmath>

#include "lib/base/error.h"
#include "lib/base/fields.h"
#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "lib/deepspeed/keys.h"

namespace deepscale::deepspeed {
namespace {

constexpr std::string_view kConfigField = "deepspeedConfig";

/// Writes the config's settings into a copy of `train`, for parse_train_spec to read. What `train` has no
/// field for is collected beside it.
class Translation {
 public:
  Translation(Json train, const Json& config, const Layout& layout)
      : train_(std::move(train)),
        config_(modernised(with_typed_values(config))),
        values_(without_auto(config_)),
        layout_(layout) {
    const Fields fields(train_, "spec.train");
    for (const char* key : {"optimizer", "zero", "lossScale"}) fields.object(key);
  }

  Training run(int64_t full_ranks) {
    read_optimizer();
    read_scheduler();
    read_precision();
    read_zero();
    check_parallelism();
    check_keys();
    read_batch(std::max<int64_t>(layout_.data, layout_.on(full_ranks).data));

    TrainSpec spec = parse_train_spec(train_, layout_);
    spec.optimizer.decays_vectors = root().has("optimizer") && spec.optimizer.weight_decay > 0;
    spec.optimizer.decouples_decay = decouples_decay_ || spec.optimizer.weight_decay == 0;
    if (root().has("scheduler")) spec.optimizer.curve = curve_for(spec.optimizer);
    if (spec.precision == Precision::kFp16) add_scaling_rules(spec.loss_scale);
    return {std::move(spec), std::move(warnings_)};
  }

 private:
  Fields root() const { return {values_, std::string(kConfigField)}; }
  Fields section(std::string_view path) const { return root().object(path); }
  Fields train() const { return {train_, "spec.train"}; }

  void warn(std::string_view key, std::string_view text) {
    warnings_.push_back(formatted("{}.{}: {}", kConfigField, key, text));
  }

  void put(std::string field, const Json& value) {
    std::ranges::replace(field, '.', '/');
    train_[Json::json_pointer("/" + field)] = value;
  }

  [[noreturn]] void conflict(std::string_view key, std::string_view field) const {
    root().fail(key, formatted("{} conflicts with spec.train.{}, which is {}. Remove one, or make them agree",
                               shorten(to_text(root().raw(key)), 60), field,
                               shorten(to_text(train().raw(field)), 60)));
  }

  /// Gives `field` the `value` that `key` stands for. An absent key yields to `train`, and "auto" to its
  /// default too.
  void settle(std::string_view key, const std::string& field, const Json& value) {
    if (is_auto(at_path(config_, key))) return;
    if (!train().has(field)) {
      put(field, value);
    } else if (root().has(key) && train().raw(field) != value) {
      conflict(key, field);
    }
  }

  void insist(std::string_view key, const Json& only) const {
    if (!root().has(key) || root().raw(key) == only) return;
    root().fail(key, formatted("the built-in trainer supports only {}, not {}", to_text(only),
                               shorten(to_text(root().raw(key)), 60)));
  }

  void read_optimizer() {
    settle("gradient_clipping", "optimizer.clipNorm", root().non_negative("gradient_clipping", 1));
    insist("gradient_allreduce_op", "mean");
    if (!root().has("optimizer")) return;
    const std::string type = lower_case(section("optimizer").text("type"));
    if (type != "adam" && type != "adamw") {
      root().fail("optimizer.type",
                  formatted("the built-in trainer has Adam and AdamW, not {}. Use one of those, "
                            "or run your own program",
                            shorten(root().text("optimizer.type"), 60)));
    }
    const Fields params = section("optimizer.params");
    insist("optimizer.params.bias_correction", true);
    decouples_decay_ = params.flag("adam_w_mode", true) || type == "adamw";
    const bool is_torch_adamw = params.flag("torch_adam", false) && decouples_decay_;
    settle("optimizer.params.lr", "optimizer.lr", params.non_negative("lr", 1e-3));
    settle("optimizer.params.betas", "optimizer.betas", parse_betas(params, {0.9, 0.999}));
    settle("optimizer.params.eps", "optimizer.eps", params.positive("eps", 1e-8));
    settle("optimizer.params.weight_decay", "optimizer.weightDecay",
           params.non_negative("weight_decay", is_torch_adamw ? 0.01 : 0));
    if (!root().has("scheduler")) settle("scheduler", "optimizer.schedule", "constant");
  }

  void read_scheduler() {
    if (!root().has("scheduler")) return;
    section("scheduler").text("type");
    const std::string type =
        section("scheduler").choice("type", {"WarmupLR", "WarmupDecayLR", "WarmupCosineLR"}, "");
    const Fields params = section("scheduler.params");
    const bool is_cosine = type == "WarmupCosineLR";
    insist("scheduler.params.last_batch_iteration", -1);
    settle("scheduler.type", "optimizer.schedule",
           is_cosine            ? "cosine"
           : type == "WarmupLR" ? "constant"
                                : "linear");
    settle("scheduler.params.warmup_num_steps", "optimizer.warmupSteps",
           params.integer("warmup_num_steps", 1, 1000));
    for (const auto& [key, applies] : {std::pair{"warmup_min_lr", !is_cosine},
                                       {"warmup_max_lr", !is_cosine},
                                       {"warmup_min_ratio", is_cosine},
                                       {"cos_min_ratio", is_cosine},
                                       {"total_num_steps", type != "WarmupLR"}}) {
      if (!applies && params.has(key))
        warn(formatted("scheduler.params.{}", key), "has no effect on " + type);
    }
    if (!is_cosine) read_peak_rate(type == "WarmupDecayLR");
  }

  /// The scheduler's replaces the optimizer's, and WarmupDecayLR has one even if the config names none.
  void read_peak_rate(bool has_own_default) {
    constexpr std::string_view kKey = "scheduler.params.warmup_max_lr";
    if (is_auto(at_path(config_, kKey)) || (!root().has(kKey) && !has_own_default)) return;
    const double peak = root().non_negative(kKey, 1e-3);
    const std::string origin = root().has(kKey) ? std::string(kKey) : formatted("the default of {}", kKey);
    if (asked_rate_.is_number() && asked_rate_ != peak) {
      train().fail("optimizer.lr",
                   formatted("{} conflicts with {} in {}, which is {}. Set that key to \"auto\"",
                             to_text(asked_rate_), origin, kConfigField, peak));
    }
    if (root().has("optimizer.params.lr") && root().raw("optimizer.params.lr") != peak) {
      warn("optimizer.params.lr",
           formatted("has no effect: the rate rises to {}, which is {}", origin, peak));
    }
    put("optimizer.lr", peak);
  }

  DeepSpeedCurve curve_for(const OptimizerSpec& optimizer) const {
    const Fields params = section("scheduler.params");
    DeepSpeedCurve curve{.is_logarithmic = params.choice("warmup_type", {"log", "linear"}, "log") == "log",
                         .total_steps = params.integer("total_num_steps", 1, 0)};
    if (optimizer.schedule == "cosine") {
      curve.start_lr = optimizer.lr * params.non_negative("warmup_min_ratio", 0);
      curve.end_lr = optimizer.lr * params.non_negative("cos_min_ratio", 1e-4);
    } else {
      curve.start_lr = curve.end_lr = params.non_negative("warmup_min_lr", 0);
    }
    return curve;
  }

  void read_precision() {
    const bool is_fp16 = section("fp16").flag("enabled", false);
    if (is_fp16 && section("bf16").flag("enabled", false)) {
      root().fail("bf16.enabled", "cannot be true together with fp16.enabled. Keep one");
    }
    for (const std::string name : {"fp16", "bf16"}) {
      const std::string key = name + ".enabled";
      if (section(name).flag("enabled", false)) {
        settle(key, "precision", name);
      } else if (root().has(key) && train().raw("precision") == name) {
        conflict(key, "precision");
      }
    }
    if (!train().has("precision") && !is_auto(at_path(config_, "bf16.enabled"))) put("precision", "fp32");
    if (root().text("data_types.grad_accum_dtype", "fp32") != "fp32") {
      warn("data_types.grad_accum_dtype", "has no effect: gradients always accumulate in fp32");
    }
    if (train().raw("precision") != "fp16") return;
    const Fields fp16 = section("fp16");
    if (const double fixed = fp16.non_negative("loss_scale", 0); fixed > 0) {
      if (fixed < 1) fp16.fail("loss_scale", "must be 0 for a dynamic scale, or 1 or more");
      settle("fp16.loss_scale", "lossScale.initial", fixed);
      return;
    }
    settle("fp16.initial_scale_power", "lossScale.initial",
           std::exp2(fp16.integer("initial_scale_power", 0, 16, 64)));
    settle("fp16.loss_scale_window", "lossScale.interval", fp16.integer("loss_scale_window", 1, 1000));
  }

  void add_scaling_rules(LossScaleSpec& scale) const {
    const Fields fp16 = section("fp16");
    scale.is_fixed = fp16.non_negative("loss_scale", 0) > 0;
    scale.grows_late = true;
    if (scale.is_fixed) return;
    scale.minimum = fp16.positive("min_loss_scale", 1);
    scale.hysteresis = fp16.integer("hysteresis", 1, 2);
    scale.hysteresis_in_a_row = fp16.flag("consecutive_hysteresis", false);
  }

  void read_zero() {
    settle("zero_optimization.stage", "zero.stage", section("zero_optimization").integer("stage", 0, 0, 3));
    read_offload("zero_optimization.offload_optimizer", "zero.offloadOptimizer", 1);
    read_offload("zero_optimization.offload_param", "zero.offloadParameters", 3);
    insist("zero_optimization.offload_optimizer.ratio", 1);
  }

  void read_offload(const std::string& key, const std::string& field, int least_stage) {
    const std::string device = section(key).choice("device", {"none", "cpu", "nvme"}, "none");
    const int64_t stage = train().integer("zero.stage", 0, 0, 3);
    if (device != "none" && stage < least_stage) {
      warn(key, formatted("has no effect at stage {}, in DeepSpeed as here. It needs stage {}", stage,
                          least_stage));
    } else if (device == "nvme") {
      section(key).fail("device",
                        "the built-in trainer cannot offload to nvme. Use cpu, or run your own program");
    } else {
      settle(key + ".device", field, device == "cpu");
    }
  }

  void check_parallelism() const {
    const int64_t tensor = section("tensor_parallel").integer("autotp_size", 0, 0);
    if (tensor == 0 || tensor == layout_.tensor) return;
    root().fail(
        "tensor_parallel.autotp_size",
        formatted("is {0}, but spec.parallelism.tensor, by which ranks are placed, is {1}. Set that to {0}",
                  tensor, layout_.tensor));
  }

  void check_keys() {
    std::vector<std::string> idle;
    for (const KeyUse& key : survey_keys(config_)) {
      if (key.kind == KeyKind::kHonoured) continue;
      if (key.kind == KeyKind::kUnknown) {
        warn(key.path, "is not a key of DeepSpeed there, and has no effect. " + key.advice);
      } else if (key.kind == KeyKind::kIdle || key.is_off) {
        idle.push_back(key.path);
      } else if (key.path == "optimizer.params.max_grad_norm") {
        root().fail(key.path, "is refused by DeepSpeed too. Use gradient_clipping");
      } else {
        root().fail(key.path,
                    key.kind == KeyKind::kRemoved
                        ? "neither the built-in trainer nor today's DeepSpeed has this. Remove it"
                        : "the built-in trainer does not have this. Remove it, or run your own program");
      }
    }
    if (root().has("activation_checkpointing") && !train().flag("recompute", false)) {
      warn("activation_checkpointing",
           "does not turn recompute on, in DeepSpeed as here. Set spec.train.recompute");
    }
    if (idle.empty()) return;
    warnings_.push_back(
        formatted("{}: these keys tune or watch DeepSpeed's own engine, and have no effect here: {}",
                  kConfigField, join(idle, ", ")));
  }

  void read_batch(int64_t ranks) {
    constexpr std::string_view kGlobal = "train_batch_size";
    constexpr std::string_view kMicro = "train_micro_batch_size_per_gpu";
    constexpr std::string_view kSteps = "gradient_accumulation_steps";
    if (root().has(kGlobal)) settle(kGlobal, "globalBatchSize", root().integer(kGlobal, 1));
    if (root().has(kMicro)) settle(kMicro, "microBatchSize", root().integer(kMicro, 1));
    int64_t global = train().integer("globalBatchSize", 1, 0);
    int64_t micro = train().integer("microBatchSize", 1, 0);
    int64_t steps = root().integer(kSteps, 1, 0);
    if (global == 0 && micro == 0) {
      train().fail("globalBatchSize", formatted("is required, since {} has no number for {} or {}",
                                                kConfigField, kGlobal, kMicro));
    }
    // DeepSpeed takes a lone train_batch_size in one piece. Where the config leaves it open, we keep our own
    // default.
    const bool is_whole = root().has(kGlobal) && !is_auto(at_path(config_, kMicro));
    if (micro == 0)
      micro = steps > 0 || is_whole ? std::max<int64_t>(1, global / ranks / std::max<int64_t>(steps, 1)) : 1;
    if (steps == 0) steps = std::max<int64_t>(1, global / micro / ranks);
    const double product = static_cast<double>(micro) * steps * ranks;
    if (product > Fields::kLargest)
      root().fail(kSteps, formatted("makes a batch of {} sequences, which is too many", product));
    if (global == 0) global = static_cast<int64_t>(product);
    if (global != product) {
      throw InputError(formatted(
          "{}: {} is {}, but {} {} * {} {} * {} is {}. Make them agree, or leave one to be worked out",
          kConfigField, root().has(kGlobal) ? kGlobal : "spec.train.globalBatchSize", global, kMicro, micro,
          kSteps, steps, count_of(ranks, "data-parallel rank"), product));
    }
    // The size of a micro-batch does not change the training, so a job that has shrunk may take smaller ones.
    while (global % layout_.data == 0 && global / layout_.data % micro != 0) --micro;
    put("globalBatchSize", global);
    put("microBatchSize", micro);
  }

  Json train_;
  Json asked_rate_ = at_path(train_, "optimizer.lr");
  Json config_;
  Json values_;  // the config without its "auto"s
  Layout layout_;
  bool decouples_decay_ = true;
  std::vector<std::string> warnings_;
};

}  // namespace

Training training_from(const Json& train, const Json& config, const Layout& layout, int64_t full_ranks) {
  if (!config.is_object())
    throw InputError(formatted("{}: must be a mapping of DeepSpeed's keys", kConfigField));
  return Translation(train, config, layout).run(full_ranks);
}

TrainSpec training_before_config(const Json& train, const Layout& layout) {
  const Fields fields(train, "spec.train");
  Json assumed = train;
  if (!fields.has("globalBatchSize"))
    assumed["globalBatchSize"] = fields.integer("microBatchSize", 1, 1) * layout.data;
  if (fields.has("lossScale") && !fields.has("precision")) assumed["precision"] = "fp16";
  if (flag_at(train, "zero.offloadParameters") && !fields.has("zero.stage")) assumed["zero"]["stage"] = 3;
  TrainSpec spec = parse_train_spec(assumed, layout);
  spec.awaits_deepspeed_config = true;
  return spec;
}

}  // namespace deepscale::deepspeed
