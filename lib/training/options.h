#pragma once

#include <array>
#include <optional>
#include <string>

#include "lib/model/lora.h"
#include "lib/training/grid.h"

namespace deepscale {

/// Makes a schedule that of DeepSpeed's WarmupLR (constant), WarmupDecayLR (linear) or WarmupCosineLR.
struct DeepSpeedCurve {
  bool is_logarithmic = true;  ///< The warm-up; otherwise linear.
  double start_lr = 0;
  double end_lr = 0;        ///< Where a decay ends.
  int64_t total_steps = 0;  ///< When it ends. 0: with the run.
};

struct OptimizerSpec {
  double lr = 3e-4;
  std::array<double, 2> betas = {0.9, 0.95};
  double eps = 1e-8;
  double weight_decay = 0.1;
  double clip_norm = 1.0;           ///< 0 turns clipping off.
  std::string schedule = "cosine";  ///< Or "constant", "linear", "wsd".
  int64_t warmup_steps = 0;
  bool decays_vectors = false;  ///< Whether biases and norms' gains take weight decay too.
  bool decouples_decay = true;  ///< If not, the decay is added to the gradient, as in plain Adam.
  std::optional<DeepSpeedCurve> curve;
  int64_t decay_steps = 0;  ///< Of wsd. 0: a tenth of the run.
  double min_lr = 0;
};

enum class Precision { kFp32, kBf16, kFp16 };

struct LossScaleSpec {
  double initial = 65536;
  double growth = 2;
  double backoff = 0.5;
  int64_t interval = 2000;  ///< Steps without an overflow before it grows.
  double minimum = 1;
  int64_t hysteresis = 1;            ///< It falls from this overflow on, counted since it last grew.
  bool hysteresis_in_a_row = false;  ///< Counts overflows since the last clean step instead.
  bool grows_late = false;           ///< One step after each interval, as in DeepSpeed.
  bool is_fixed = false;             ///< It stays at `initial`.
};

struct ZeroSpec {
  int stage = 0;  ///< 1 shards the optimizer's state, 2 the gradients too, 3 the parameters too.
  bool offload_optimizer = false;
  bool offload_parameters = false;  ///< Needs stage 3.
};

/// How to train, whatever the model and the data. A job and a program that uses the library give the same.
struct TrainingOptions {
  Layout layout;  ///< A program may leave `data` at 1, to have it take the ranks that remain.
  int64_t global_batch_size = 1;
  int64_t micro_batch_size = 1;
  int64_t steps = 0;  ///< Where the schedule ends. With 0 the rate never decays.
  OptimizerSpec optimizer;
  std::optional<Precision> precision;  ///< Absent: bf16 on GPUs, fp32 on CPUs.
  LossScaleSpec loss_scale;            ///< For fp16.
  ZeroSpec zero;
  bool recompute = false;
  int64_t seed = 0;
  std::optional<LoraSpec> lora;  ///< Only for the built-in models.

  /// Those that each data-parallel rank accumulates in a step.
  int64_t micro_batches() const { return global_batch_size / (micro_batch_size * layout.data); }
};

}  // namespace deepscale
