#include "cli/explain/setup.h"
#include "lib/base/error.h"
#include "lib/base/fields.h"
#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "lib/deepspeed/keys.h"

namespace deepscale::inspect {
namespace {

class ConfigJudge {
 public:
  ConfigJudge(const SettingsFile& file, Findings& findings)
      : name_(file.name),
        config_(deepspeed::modernised(file.values)),
        values_(with_typed_values(deepspeed::without_auto(config_))),
        root_(values_, ""),
        findings_(findings) {}

  Setup judge(Precision auto_precision, const Machines& machines) {
    const Fields zero = root_.object("zero_optimization");
    Setup setup{.precision = precision(auto_precision)};
    setup.zero.stage = static_cast<int>(zero.integer("stage", 0, 0, 3));
    setup.zero.offload_optimizer = offloads("offload_optimizer", setup.zero.stage, 1);
    setup.zero.offload_parameters = offloads("offload_param", setup.zero.stage, 3);
    setup.tensor = std::max<int>(1, root_.object("tensor_parallel").integer("autotp_size", 0, 0, 1024));
    if (is_auto("zero_optimization.reduce_bucket_size")) setup.bucket_elements.reset();
    if (zero.has("reduce_bucket_size"))
      setup.bucket_elements = std::min(zero.positive("reduce_bucket_size"), 1e18);
    setup.overlaps_reduction = zero.flag("overlap_comm", false) && setup.zero.stage < 3;
    judge_batch(machines, setup);
    judge_keys();
    const std::string optimizer = text_at(values_, "optimizer.type", "Adam");
    if (lower_case(optimizer).find("adam") == std::string::npos) {
      note(formatted("the figures are for Adam's two moments; {} may keep fewer", shorten(optimizer, 60)));
    }
    if (root_.has("activation_checkpointing")) {
      note(
          "activation_checkpointing only tunes DeepSpeed's own checkpoint function, and turns nothing on. To "
          "save activations, call model.gradient_checkpointing_enable() in the program");
    }
    return setup;
  }

 private:
  bool is_auto(std::string_view key) const { return deepspeed::is_auto(at_path(config_, key)); }
  void note(std::string_view text) { findings_.note(name_, text); }
  void stop(std::string_view text) { findings_.stop(name_, text); }

  Precision precision(Precision wanted) {
    const auto is_on = [&](const std::string& name, Precision precision) {
      return is_auto(name + ".enabled") ? wanted == precision : root_.object(name).flag("enabled", false);
    };
    if (flag_at(values_, "fp16.enabled") && flag_at(values_, "bf16.enabled")) {
      stop("fp16 and bf16 are both enabled. Keep one");
    }
    return is_on("fp16", Precision::kFp16)   ? Precision::kFp16
           : is_on("bf16", Precision::kBf16) ? Precision::kBf16
                                             : Precision::kFp32;
  }

  bool offloads(const std::string& key, int stage, int least_stage) {
    const std::string device =
        root_.object("zero_optimization." + key).choice("device", {"none", "cpu", "nvme"}, "none");
    if (device == "none") return false;
    if (stage < least_stage) {
      note(formatted("{} does nothing at ZeRO stage {}. Raise the stage to {}, or remove it", key, stage,
                     least_stage));
    } else if (device == "nvme" && stage < 3) {
      note(formatted("{} goes to NVMe only at ZeRO stage 3, and here to host memory. Raise the stage", key));
    } else if (device == "nvme") {
      note(formatted("{} goes to NVMe, so that part of the host memory shown is disk space", key));
    }
    return stage >= least_stage;
  }

  void judge_batch(const Machines& machines, Setup& setup) {
    constexpr std::string_view kMicro = "train_micro_batch_size_per_gpu";
    constexpr std::string_view kSteps = "gradient_accumulation_steps";
    const int64_t global = root_.integer("train_batch_size", 1, 0);
    const int64_t micro = root_.integer(kMicro, 1, 0);
    const int64_t steps = root_.integer(kSteps, 1, 0);
    setup.micro_batch_size = std::max<int64_t>(1, micro);
    if (!config_.contains("train_batch_size") && !config_.contains(kMicro)) {
      stop(formatted("it gives no batch size. Add \"{}\"", kMicro));
    }
    for (const std::string_view key : {std::string_view("train_batch_size"), kMicro, kSteps}) {
      if (root_.has(key) && at_path(config_, key).is_string())
        stop(formatted("DeepSpeed takes no quotes around the number of {}. Remove them", key));
    }
    if (global == 0) return;
    const auto ranks_on = [&](int nodes) {
      return std::max(1, nodes * machines.slots_per_node / setup.tensor);
    };
    const int64_t unit = std::max<int64_t>(1, micro) * std::max<int64_t>(1, steps);
    const int64_t rest = global / ranks_on(machines.nodes.front()) / unit;
    if (micro == 0 && !is_auto(kMicro) && rest > 1) {
      setup.micro_batch_size = rest;
      note(formatted(
          "train_batch_size is fixed, so the micro-batch shrinks as nodes are added. The activations "
          "shown are for {0} sequences at every size. To hold that, write \"{1}\": {0} instead",
          rest, kMicro));
    }
    for (const int nodes : machines.nodes) {
      const int64_t share = global / ranks_on(nodes);
      if (global % ranks_on(nodes) == 0 && (micro > 0 && steps > 0 ? share == unit : share % unit == 0))
        continue;
      stop(formatted(
          "on {}, train_batch_size {} is not {} * {} * {} data-parallel GPUs. Remove it, and give the "
          "other two",
          count_of(nodes, "node"), global, kMicro, kSteps, ranks_on(nodes)));
    }
  }

  void judge_keys() {
    for (const deepspeed::KeyUse& key : deepspeed::survey_keys(config_)) {
      if (key.kind == deepspeed::KeyKind::kRemoved) {
        stop(formatted("DeepSpeed 0.20 refuses {}. Remove it", key.path));
      } else if (key.kind == deepspeed::KeyKind::kUnknown && key.stops_deepspeed) {
        stop(
            formatted("{} is not a DeepSpeed key, and is refused in that section. {}", key.path, key.advice));
      } else if (key.kind == deepspeed::KeyKind::kUnknown) {
        note(
            formatted("{} is not a DeepSpeed key in that place, and does nothing. {}", key.path, key.advice));
      }
    }
  }

  std::string name_;
  Json config_;
  Json values_;  // without the "auto"s
  Fields root_;
  Findings& findings_;
};

}  // namespace

Setup read_deepspeed_config(const SettingsFile& config, Precision auto_precision, const Machines& machines,
                            Findings& findings) {
  try {
    return ConfigJudge(config, findings).judge(auto_precision, machines);
  } catch (const InputError& error) {
    throw InputError(formatted("{}: {}", config.name, error.what()));
  }
}

Diagnosis diagnose_deepspeed(const SettingsFile& config, const Machines& machines) {
  Diagnosis diagnosis;
  diagnosis.setup = read_deepspeed_config(config, Precision::kBf16, machines, diagnosis.findings);
  if (deepspeed::is_auto(at_path(config.values, "bf16.enabled")) ||
      deepspeed::is_auto(at_path(config.values, "fp16.enabled"))) {
    diagnosis.findings.note(
        config.name,
        "the precision is \"auto\", which the program fills in; the figures assume that it asks for bf16. "
        "If it asks for none the run is in fp32. Give --accelerate, or write true or false");
  }
  return diagnosis;
}

}  // namespace deepscale::inspect
