#include "lib/training/train_spec.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/fields.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/model/presets.h"
#include "lib/training/context.h"
#include "lib/training/fit.h"

namespace deepscale {
namespace {

// Far above any real run, so that a slip is refused wherever the job is read, whatever the hardware.
constexpr int64_t kLargestBatch = 1 << 24;
constexpr int64_t kMostTokensInAStep = int64_t{1} << 32;

OptimizerSpec parse_optimizer(const Fields& train) {
  const Fields fields = train.object("optimizer", {"lr", "betas", "eps", "weightDecay", "clipNorm",
                                                   "schedule", "warmupSteps", "decaySteps", "minLr"});
  OptimizerSpec spec;
  spec.lr = fields.non_negative("lr", spec.lr);
  spec.eps = fields.positive("eps", spec.eps);
  spec.weight_decay = fields.non_negative("weightDecay", spec.weight_decay);
  spec.clip_norm = fields.non_negative("clipNorm", spec.clip_norm);
  spec.schedule = fields.choice("schedule", {"cosine", "constant", "linear", "wsd"}, spec.schedule);
  spec.warmup_steps = fields.integer("warmupSteps", 0, spec.warmup_steps);
  spec.decay_steps = fields.integer("decaySteps", 1, spec.decay_steps);
  if (spec.decay_steps > 0 && spec.schedule != "wsd")
    fields.fail("decaySteps", "has no effect unless schedule is wsd. Remove it");
  spec.min_lr = fields.non_negative("minLr", spec.min_lr);
  if (spec.min_lr > spec.lr) fields.fail("minLr", formatted("must be at most lr, which is {}", spec.lr));
  spec.betas = parse_betas(fields, spec.betas);
  return spec;
}

std::optional<Precision> parse_precision(const Fields& train, const char* key) {
  return precision_named(train.choice(key, {"fp32", "bf16", "fp16"}, ""));
}

std::optional<LoraSpec> parse_lora(const Fields& train) {
  constexpr int64_t kHighestRank = 4096;
  if (!train.has("lora")) return std::nullopt;
  const Fields fields = train.object("lora", {"rank", "alpha", "dropout", "targets", "trainEmbeddings"});
  LoraSpec lora{fields.integer("rank", 1, {}, kHighestRank)};
  if (fields.has("alpha")) lora.alpha = fields.positive("alpha");
  lora.dropout = fields.non_negative("dropout", 0);
  if (lora.dropout >= 1) fields.fail("dropout", "must be below 1");
  lora.targets = fields.texts("targets");
  if (fields.has("targets") && lora.targets.empty())
    fields.fail("targets", "is empty. Remove it to adapt every linear layer");
  lora.trains_embeddings = fields.flag("trainEmbeddings", false);
  return lora;
}

LossScaleSpec parse_loss_scale(const Fields& train, std::optional<Precision> precision) {
  if (train.has("lossScale") && precision != Precision::kFp16) {
    train.fail("lossScale", "has no effect unless precision is fp16. Remove it");
  }
  const Fields fields = train.object("lossScale", {"initial", "growth", "backoff", "interval"});
  LossScaleSpec spec;
  spec = {fields.positive("initial", spec.initial), fields.positive("growth", spec.growth),
          fields.positive("backoff", spec.backoff), fields.integer("interval", 1, spec.interval)};
  if (spec.initial < 1) fields.fail("initial", "must be 1 or more");
  if (spec.growth < 1) fields.fail("growth", "must be 1 or more");
  if (spec.backoff >= 1) fields.fail("backoff", "must be below 1");
  return spec;
}

ZeroSpec parse_zero(const Fields& train) {
  const Fields fields = train.object("zero", {"stage", "offloadOptimizer", "offloadParameters"});
  const ZeroSpec zero{static_cast<int>(fields.integer("stage", 0, 0, 3)),
                      fields.flag("offloadOptimizer", false), fields.flag("offloadParameters", false)};
  if (zero.offload_parameters && zero.stage < 3) fields.fail("offloadParameters", "needs stage 3");
  return zero;
}

void check_batch(const Fields& train, const TrainSpec& spec, int64_t ranks) {
  if (const int64_t length = spec.data.sequence_length.value_or(1);
      spec.global_batch_size * length > kMostTokensInAStep) {
    train.fail("globalBatchSize",
               formatted("{} sequences of {} tokens are more than a step can hold. It counts sequences, not "
                         "tokens. Lower it, or data.sequenceLength",
                         spec.global_batch_size, length));
  }
  const int64_t unit = spec.micro_batch_size * ranks;
  if (spec.global_batch_size % unit == 0) return;
  const int64_t below = spec.global_batch_size / unit * unit;
  train.fail(
      "globalBatchSize",
      formatted("{} does not divide into micro-batches of {} on {}. Use a multiple of {}, such as {}{}",
                spec.global_batch_size, spec.micro_batch_size, count_of(ranks, "data-parallel rank"), unit,
                below > 0 ? formatted("{} or ", below) : "", below + unit));
}

/// As far as a `train` that has not been checked yet tells.
std::function<bool(const Layout&)> what_suits(const Json& train) {
  const Json& given = at_path(train, "model");
  const std::optional<ModelConfig> model =
      given.is_object() ? parse_inline_model(given) : find_preset(text_at(given, ""));
  const int64_t length = integer_at(train, "data.sequenceLength");
  const int64_t micro_batches =
      integer_at(train, "globalBatchSize") / std::max<int64_t>(1, integer_at(train, "microBatchSize"));
  return [=](const Layout& layout) {
    return micro_batches % layout.data == 0 && (length <= 0 || length >= shortest_sequence(layout.context)) &&
           (!model || layout_objection(*model, layout).empty());
  };
}

}  // namespace

std::array<double, 2> parse_betas(const Fields& optimizer, const std::array<double, 2>& fallback) {
  if (!optimizer.has("betas")) return fallback;
  const Json& betas = optimizer.raw("betas");
  const auto is_beta = [](const Json& beta) { return beta.is_number() && beta >= 0 && beta < 1; };
  if (!betas.is_array() || betas.size() != 2 || !std::ranges::all_of(betas, is_beta)) {
    optimizer.fail("betas", "must be two numbers, each 0 or more and below 1, such as [0.9, 0.95]");
  }
  return {betas[0].get<double>(), betas[1].get<double>()};
}

std::optional<Precision> precision_named(std::string_view name) {
  if (name == "fp32") return Precision::kFp32;
  if (name == "bf16") return Precision::kBf16;
  return name == "fp16" ? std::optional(Precision::kFp16) : std::nullopt;
}

Layout parse_layout(const Json& parallelism, int ranks, const Json& train) {
  const Fields fields(parallelism, "spec.parallelism");
  fields.allow_only({"tensor", "pipeline", "expert", "context", "virtualStages", "auto"});
  const bool is_auto = fields.flag("auto", false);
  Layout layout;
  for (const auto& [name, degree] : kDegrees) {
    if (is_auto && fields.has(name))
      fields.fail(name, "has no effect beside auto: true. Remove one of the two");
    layout.*degree = static_cast<int>(fields.integer(name, 1, 1));
  }
  if (is_auto) return layout;  // one rank, until the planner has chosen
  layout = layout.on(ranks);
  if (layout.data == 0 || layout.ranks() != ranks || layout.replicas() % layout.expert != 0) {
    const bool fills = layout.context == 1 || (layout.data > 0 && layout.ranks() == ranks);
    throw InputError(formatted(
        "spec.parallelism: tensor {} * pipeline {} * {} {} does not divide the job's {}. {}", layout.tensor,
        layout.pipeline, fills ? "expert" : "context", fills ? layout.expert : layout.context,
        count_of(ranks, "rank"), suggest_layout(ranks, layout, what_suits(train))));
  }
  if (layout.virtual_stages > 1 && layout.pipeline == 1)
    fields.fail("virtualStages", "needs a pipeline of 2 or more. Set that, or remove this");
  return layout;
}

TrainSpec parse_train_spec(const Json& train, const Layout& layout) {
  const Fields fields(train, "spec.train");
  fields.allow_only({"model", "data", "steps", "epochs", "globalBatchSize", "microBatchSize", "optimizer",
                     "precision", "lossScale", "zero", "recompute", "checkpoint", "seed", "resume", "lora",
                     "exportDtype"});

  TrainSpec spec;
  spec.layout = layout;
  const Fields checkpoint = fields.object("checkpoint", {"everySteps", "keep", "keepBest", "memory"});
  spec.checkpoint_every_steps = checkpoint.integer("everySteps", 1, spec.checkpoint_every_steps);
  spec.checkpoints_kept = checkpoint.integer("keep", 1, spec.checkpoints_kept);
  const std::string memory = checkpoint.choice("memory", {"auto", "always", "never"}, "auto");
  spec.memory_copy = memory == "auto"     ? MemoryCopy::kAuto
                     : memory == "always" ? MemoryCopy::kAlways
                                          : MemoryCopy::kNever;
  spec.data = parse_data(fields, spec.checkpoint_every_steps);
  spec.keeps_best = checkpoint.flag("keepBest", false);
  if (spec.keeps_best && spec.data.validate_every_steps == 0)
    checkpoint.fail("keepBest",
                    "needs a validation loss. Give data.validationFraction or data.validationPath");
  if (fields.has("steps") == fields.has("epochs"))
    fields.fail("steps", "give exactly one of steps and epochs");
  spec.steps = fields.integer("steps", 1, 0);
  spec.epochs = fields.integer("epochs", 1, 0);
  spec.micro_batch_size = fields.integer("microBatchSize", 1, spec.micro_batch_size, kLargestBatch);
  spec.is_micro_batch_open = !fields.has("microBatchSize");
  spec.global_batch_size = fields.integer("globalBatchSize", 1, {}, kLargestBatch);
  check_batch(fields, spec, layout.data);
  spec.optimizer = parse_optimizer(fields);
  spec.precision = parse_precision(fields, "precision");
  spec.export_type = parse_precision(fields, "exportDtype");
  spec.lora = parse_lora(fields);
  spec.loss_scale = parse_loss_scale(fields, spec.precision);
  spec.zero = parse_zero(fields);
  spec.recompute = fields.flag("recompute", false);
  spec.seed = fields.integer("seed", 0, spec.seed, INT64_MAX);
  spec.force_resume = fields.choice("resume", {"auto", "force"}, "auto") == "force";

  spec.model = fields.raw("model");
  if (spec.model.is_object()) {
    check_layout(parse_inline_model(spec.model), spec, spec.data.sequence_length);
  } else if (text_at(train, "model").empty()) {
    fields.fail("model",
                "must be hf://ORG/NAME, a folder, the name of a preset, or the fields of a config.json");
  }
  return spec;
}

}  // namespace deepscale
