#include "core/job/train_spec.h"

#include <algorithm>

#include "core/format.h"
#include "core/job/fields.h"
#include "core/model/config.h"
#include "core/text.h"

namespace deepscale {
namespace {

DataSpec parse_data(const Fields& train) {
  const Fields data =
      train.object("data", {"path", "sequenceLength", "shuffle", "validationPath", "validateEverySteps"});
  data.refuse_unbuilt("validationPath");
  data.refuse_unbuilt("validateEverySteps");
  DataSpec spec;
  spec.path = data.text("path");
  if (data.has("sequenceLength")) spec.sequence_length = data.integer("sequenceLength", 1);
  spec.shuffle = data.flag("shuffle", spec.shuffle);
  return spec;
}

OptimizerSpec parse_optimizer(const Fields& train) {
  const Fields fields =
      train.object("optimizer", {"lr", "betas", "eps", "weightDecay", "clipNorm", "schedule", "warmupSteps"});
  OptimizerSpec spec;
  spec.lr = fields.non_negative("lr", spec.lr);
  spec.eps = fields.positive("eps", spec.eps);
  spec.weight_decay = fields.non_negative("weightDecay", spec.weight_decay);
  spec.clip_norm = fields.non_negative("clipNorm", spec.clip_norm);
  spec.schedule = fields.choice("schedule", {"cosine", "constant", "linear"}, spec.schedule);
  spec.warmup_steps = fields.integer("warmupSteps", 0, spec.warmup_steps);
  if (fields.has("betas")) {
    const Json& betas = fields.raw("betas");
    const auto is_beta = [](const Json& beta) { return beta.is_number() && beta >= 0 && beta < 1; };
    if (!betas.is_array() || betas.size() != 2 || !std::ranges::all_of(betas, is_beta)) {
      fields.fail("betas", "must be two numbers, each 0 or more and below 1, such as [0.9, 0.95]");
    }
    spec.betas = {betas[0].get<double>(), betas[1].get<double>()};
  }
  return spec;
}

std::optional<Precision> parse_precision(const Fields& train) {
  const std::string name = train.choice("precision", {"fp32", "bf16", "fp16"}, "");
  if (name == "fp16") train.fail("precision", "fp16 is not built yet. Use bf16 or fp32");
  if (name.empty()) return std::nullopt;
  return name == "bf16" ? Precision::kBf16 : Precision::kFp32;
}

void refuse_unbuilt(const Fields& train) {
  train.refuse_unbuilt("epochs");
  train.refuse_unbuilt("lossScale");
  train.refuse_unbuilt("recompute", false);
  const Fields zero = train.object("zero", {"stage", "offloadOptimizer", "offloadParameters"});
  zero.refuse_unbuilt("stage", 0);
  zero.refuse_unbuilt("offloadOptimizer", false);
  zero.refuse_unbuilt("offloadParameters", false);
}

void check_batch(const Fields& train, const TrainSpec& spec, int64_t ranks) {
  const int64_t unit = spec.micro_batch_size * ranks;
  if (spec.global_batch_size % unit == 0) return;
  const int64_t below = spec.global_batch_size / unit * unit;
  train.fail(
      "globalBatchSize",
      formatted("{} does not divide into micro-batches of {} on {}. Use a multiple of {}, such as {}{}",
                spec.global_batch_size, spec.micro_batch_size, count_of(ranks, "rank"), unit,
                below > 0 ? formatted("{} or ", below) : "", below + unit));
}

}  // namespace

Layout parse_layout(const Json& parallelism, int ranks) {
  const Fields fields(parallelism, "spec.parallelism");
  fields.allow_only({"tensor", "pipeline", "expert", "auto"});
  fields.refuse_unbuilt("auto", false);
  const int64_t tensor = fields.integer("tensor", 1, 1);
  const int64_t pipeline = fields.integer("pipeline", 1, 1);
  if (ranks % (tensor * pipeline) != 0) {
    fields.fail(tensor > 1 ? "tensor" : "pipeline",
                formatted("tensor {} times pipeline {} does not divide the job's {}. Use a multiple of {} ranks", tensor,
                          pipeline, count_of(ranks, "rank"), tensor * pipeline));
  }
  const Layout layout{static_cast<int>(ranks / (tensor * pipeline)), static_cast<int>(tensor), static_cast<int>(pipeline),
                      static_cast<int>(fields.integer("expert", 1, 1))};
  if (layout.data % layout.expert != 0) {
    fields.fail("expert", formatted("{} does not divide the {} that tensor and pipeline leave", layout.expert,
                                    count_of(layout.data, "data-parallel rank")));
  }
  return layout;
}

TrainSpec parse_train_spec(const Json& train, const Layout& layout) {
  const Fields fields(train, "spec.train");
  fields.allow_only({"model", "data", "steps", "epochs", "globalBatchSize", "microBatchSize", "optimizer",
                     "precision", "lossScale", "zero", "recompute", "checkpoint", "seed", "resume"});
  refuse_unbuilt(fields);

  TrainSpec spec;
  spec.model = fields.raw("model");
  if (spec.model.is_object()) {
    parse_inline_model(spec.model);
  } else if (text_at(train, "model").empty()) {
    fields.fail("model",
                "must be a Hugging Face folder, the name of a preset, or the fields of a config.json");
  }
  spec.data = parse_data(fields);
  spec.steps = fields.integer("steps", 1);
  spec.global_batch_size = fields.integer("globalBatchSize", 1);
  spec.micro_batch_size = fields.integer("microBatchSize", 1, spec.micro_batch_size);
  spec.layout = layout;
  check_batch(fields, spec, layout.data);
  spec.optimizer = parse_optimizer(fields);
  spec.precision = parse_precision(fields);
  const Fields checkpoint = fields.object("checkpoint", {"everySteps", "keep"});
  spec.checkpoint_every_steps = checkpoint.integer("everySteps", 1, spec.checkpoint_every_steps);
  spec.checkpoints_kept = checkpoint.integer("keep", 1, spec.checkpoints_kept);
  spec.seed = fields.integer("seed", 0, spec.seed, INT64_MAX);
  spec.force_resume = fields.choice("resume", {"auto", "force"}, "auto") == "force";
  return spec;
}

}  // namespace deepscale
