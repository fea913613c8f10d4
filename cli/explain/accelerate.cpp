#include <algorithm>
#include <filesystem>

#include "cli/explain/setup.h"
#include "lib/base/error.h"
#include "lib/base/fields.h"
#include "lib/base/text.h"
#include "lib/deepspeed/keys.h"

namespace deepscale::inspect {
namespace {

constexpr int kDefaultStage = 2;

const Fields::Names kAccelerateKeys = {"command_file",
                                       "commands",
                                       "compute_environment",
                                       "debug",
                                       "deepspeed_config",
                                       "distributed_type",
                                       "downcast_bf16",
                                       "dynamo_backend",
                                       "dynamo_config",
                                       "enable_cpu_affinity",
                                       "fp16",
                                       "fp8_config",
                                       "fsdp_config",
                                       "gpu_ids",
                                       "machine_rank",
                                       "main_process_ip",
                                       "main_process_port",
                                       "main_training_function",
                                       "megatron_lm_config",
                                       "mixed_precision",
                                       "mpirun_config",
                                       "num_machines",
                                       "num_processes",
                                       "parallelism_config",
                                       "rdzv_backend",
                                       "same_network",
                                       "tpu_env",
                                       "tpu_name",
                                       "tpu_use_cluster",
                                       "tpu_use_sudo",
                                       "tpu_vm",
                                       "tpu_zone",
                                       "use_cpu"};

/// Keys of deepspeed_config that stand in for a config file, and are refused beside one.
const Fields::Names kInlineKeys = {
    "gradient_accumulation_steps", "gradient_clipping",           "mixed_precision",
    "offload_optimizer_device",    "offload_optimizer_nvme_path", "offload_param_device",
    "offload_param_nvme_path",     "zero3_save_16bit_model",      "zero_stage"};

const Fields::Names kLauncherKeys = {"deepspeed_config_file",
                                     "deepspeed_exclusion_filter",
                                     "deepspeed_hostfile",
                                     "deepspeed_inclusion_filter",
                                     "deepspeed_moe_layer_cls_names",
                                     "deepspeed_multinode_launcher",
                                     "zero3_init_flag"};

bool is_among(std::string_view name, const Fields::Names& names) {
  return std::ranges::count(names, name) > 0;
}

class AccelerateJudge {
 public:
  AccelerateJudge(const SettingsFile& file, const std::optional<SettingsFile>& config,
                  const Machines& machines)
      : file_(file), root_(file.values, ""), config_(config), machines_(machines) {}

  /// All of the file that is read before a config is.
  void judge_file() {
    type_ = root_.raw("distributed_type") == false ? "NO" : root_.text("distributed_type");
    if (type_ == "XLA" || type_ == "MEGATRON_LM") {
      root_.fail(
          "distributed_type",
          formatted("{} is not modelled here. For Megatron, use deepscale plan --engine megatron", type_));
    }
    if (type_ != "NO" && !type_.starts_with("MULTI_")) {
      root_.choice("distributed_type", {"NO", "MULTI_GPU", "DEEPSPEED", "FSDP"}, "");
    }
    judge_keys();
    judge_processes();
    result_.setup.precision = asked_precision();
    if (type_ == "FSDP") {
      read_fsdp();
    } else if (type_ != "DEEPSPEED") {
      result_.setup.engine = Setup::Engine::kPlain;
    } else if (!names_config()) {
      read_inline_settings();
    }
  }

  Diagnosis judge_config() {
    if (config_ && type_ == "DEEPSPEED" && names_config()) {
      result_.setup = read_named_config(result_.findings);
      if (const auto keys = keys_refused_beside_config(); !keys.empty()) {
        stop(formatted("Accelerate refuses {} beside deepspeed_config_file. Set that in {} instead",
                       join(keys, ", "), config_->name));
      }
      judge_config_name();
    } else if (config_) {
      judge_unread_config();
    }
    if (result_.setup.engine == Setup::Engine::kDeepSpeed && result_.setup.zero.stage == 3 &&
        root_.raw("deepspeed_config.zero3_init_flag") == false) {
      note(
          "with zero3_init_flag: false each process builds the whole model before it is sharded. Set it to "
          "true");
    }
    return result_;
  }

 private:
  void note(std::string_view text) { result_.findings.note(file_.name, text); }
  void stop(std::string_view text) { result_.findings.stop(file_.name, text); }
  bool names_config() const { return root_.has("deepspeed_config.deepspeed_config_file"); }

  void judge_keys() {
    Fields::Names inner = kInlineKeys;
    inner.insert(inner.end(), kLauncherKeys.begin(), kLauncherKeys.end());
    const auto advice = [](const std::string& key, const Fields::Names& known) {
      const std::string nearest = nearest_word(shorten(key, 60), known);
      return nearest.empty() ? "Remove it" : formatted("Did you mean {}?", nearest);
    };
    for (const auto& [key, value] : file_.values.items()) {
      if (is_among(key, kAccelerateKeys)) continue;
      stop(formatted("Accelerate refuses the unknown key {}. {}", shorten(key, 60),
                     is_among(key, inner) ? "Move it under deepspeed_config" : advice(key, kAccelerateKeys)));
    }
    for (const auto& [section, type] :
         {std::pair{"deepspeed_config", "DEEPSPEED"}, {"fsdp_config", "FSDP"}}) {
      root_.object(section);
      if (type_ == type || root_.raw(section).empty()) continue;
      note(formatted("{} does nothing, since distributed_type is {}. Set that to {}", section, type_, type));
    }
    for (const auto& [key, value] : root_.raw("deepspeed_config").items()) {
      if (is_among(key, inner)) continue;
      note(formatted("deepspeed_config.{} is not a key of Accelerate, and does nothing. {}", shorten(key, 60),
                     advice(key, inner)));
    }
  }

  void judge_processes() {
    const int64_t machines = root_.integer("num_machines", 1, 1);
    const int64_t processes = root_.integer("num_processes", -1, type_ == "NO" ? 1 : -1);
    if (type_ == "NO") {
      note(
          "distributed_type NO starts one process, which uses one GPU. Set it to MULTI_GPU, FSDP or "
          "DEEPSPEED");
    } else if (processes < 1) {
      note("it has no num_processes, so accelerate launch needs --num_processes");
    } else if (processes != machines * machines_.slots_per_node) {
      note(formatted(
          "num_processes is {}, and counts the GPUs of all machines. For {} with {} each, set it to {}",
          processes, count_of(machines, "machine"), machines_.slots_per_node,
          machines * machines_.slots_per_node));
    }
    if (const int most = machines_.nodes.back(); type_ != "NO" && most > machines) {
      note(formatted("it uses {}. The figures for {} hold once it has num_machines: {} and num_processes: {}",
                     count_of(machines, "machine"), count_of(most, "node"), most,
                     most * machines_.slots_per_node));
    }
  }

  Precision asked_precision() {
    const std::string key = root_.has("deepspeed_config.mixed_precision") ? "deepspeed_config.mixed_precision"
                                                                          : "mixed_precision";
    if (root_.raw(key) == false) {
      stop("YAML reads a bare no as false, on which Accelerate fails. Write mixed_precision: 'no'");
      return Precision::kFp32;
    }
    const std::string name = lower_case(root_.text(key, root_.raw("fp16") == true ? "fp16" : "no"));
    if (!is_among(name, {"no", "fp16", "bf16", "fp8"})) root_.fail(key, "must be 'no', fp16, bf16 or fp8");
    return name == "no" ? Precision::kFp32 : name == "fp16" ? Precision::kFp16 : Precision::kBf16;
  }

  void read_fsdp() {
    const Fields fsdp = root_.object("fsdp_config");
    const auto key = [&](const std::string& name) { return fsdp.has(name) ? name : "fsdp_" + name; };
    Setup& setup = result_.setup;
    setup.engine = Setup::Engine::kFsdp;
    if (fsdp.integer(key("version"), 1, 1, 2) == 2) {
      setup.zero.stage = fsdp.flag(key("reshard_after_forward"), true) ? 3 : 2;
    } else {
      const Fields::Names names = {"FULL_SHARD", "SHARD_GRAD_OP", "NO_SHARD", "HYBRID_SHARD",
                                   "HYBRID_SHARD_ZERO2"};
      const std::string field = key("sharding_strategy");
      const std::string strategy = fsdp.raw(field).is_number()
                                       ? std::string(names[fsdp.integer(field, 1, 1, 5) - 1])
                                       : fsdp.choice(field, names, "FULL_SHARD");
      setup.zero.stage = strategy == "NO_SHARD" ? 0 : strategy.ends_with("SHARD") ? 3 : 2;
      setup.shards_within_node = strategy.starts_with("HYBRID");
    }
    setup.recompute = fsdp.flag(key("activation_checkpointing"), false);
    setup.zero.offload_optimizer = fsdp.flag(key("offload_params"), false);
    setup.zero.offload_parameters = setup.zero.offload_optimizer && setup.zero.stage == 3;
    if (root_.raw("parallelism_config").empty()) return;
    const auto degree = [&](std::string_view name) {
      return static_cast<int>(root_.object("parallelism_config")
                                  .integer(formatted("parallelism_config_{}_size", name), 1, 1, 32768));
    };
    setup.tensor = degree("tp");
    setup.shard_ranks = degree("dp_shard") * degree("cp");
    const double product = 1.0 * setup.tensor * setup.shard_ranks * degree("dp_replicate") * degree("sp");
    if (const int64_t processes = root_.integer("num_processes", -1, -1);
        processes > 0 && product != processes) {
      stop(formatted(
          "the sizes in parallelism_config multiply to {}, and num_processes is {}. Make them agree", product,
          processes));
    }
  }

  /// Accelerate makes a config of them, with defaults of its own.
  void read_inline_settings() {
    const Fields settings = root_.object("deepspeed_config");
    const auto offload = [&](std::string_view key) {
      const std::string device = lower_case(settings.text(key, "none"));
      if (!is_among(device, {"none", "cpu", "nvme"})) settings.fail(key, "must be none, cpu or nvme");
      return Json{{"device", device}};
    };
    const Json zero = {{"stage", settings.integer("zero_stage", 0, kDefaultStage, 3)},
                       {"offload_optimizer", offload("offload_optimizer_device")},
                       {"offload_param", offload("offload_param_device")}};
    const Precision precision = result_.setup.precision;
    result_.setup =
        read_deepspeed_config({file_.name, {{"train_batch_size", "auto"}, {"zero_optimization", zero}}},
                              precision, machines_, result_.findings);
    result_.setup.precision = precision;
    if (!settings.has("zero_stage")) {
      note(
          "deepspeed_config has neither deepspeed_config_file nor zero_stage, so Accelerate takes its "
          "default, ZeRO-2. Add one of them");
    }
    if (precision == Precision::kFp32) {
      note(
          "it asks for no mixed precision, so the run is in fp32, with weights and activations of twice the "
          "size. Add mixed_precision: bf16; or, if you add deepspeed_config_file, write "
          "\"bf16\": {\"enabled\": true} in that config instead");
    }
  }

  std::vector<std::string> keys_refused_beside_config() const {
    std::vector<std::string> keys;
    for (const std::string_view key : kInlineKeys) {
      if (root_.raw("deepspeed_config").contains(key) || (key == "mixed_precision" && root_.has(key)))
        keys.emplace_back(key);
    }
    return keys;
  }

  Setup read_named_config(Findings& findings) const {
    const Json& values = config_->values;
    SettingsFile filled = *config_;
    if (deepspeed::is_auto(at_path(values, "zero_optimization.stage")))
      filled.values["zero_optimization"]["stage"] = kDefaultStage;
    const Setup setup = read_deepspeed_config(filled, result_.setup.precision, machines_, findings);
    if (!config_->is_plain_json) {
      findings.stop(
          config_->name,
          "Accelerate reads only plain JSON. Remove any byte order mark, comments and trailing commas, "
          "and quote the keys");
    }
    if (!values.contains("zero_optimization")) {
      findings.stop(config_->name,
                    R"(Accelerate needs a ZeRO section. Add "zero_optimization": {"stage": 0})");
    }
    for (const char* key : {"optimizer.params.betas", "optimizer.params.eps"}) {
      if (!deepspeed::is_auto(at_path(values, key))) continue;
      findings.note(config_->name,
                    formatted("only transformers' Trainer fills in \"auto\" for {}. A loop of your own on "
                              "Accelerator stops there: write the value",
                              key));
    }
    return setup;
  }

  void judge_config_name() {
    const std::filesystem::path named = text_at(file_.values, "deepspeed_config.deepspeed_config_file");
    if (named.filename() == std::filesystem::path(config_->name).filename()) return;
    note(
        formatted("it names {}, and {} is taken to be that file. If it is not, correct deepspeed_config_file",
                  shorten(named.string(), 200), config_->name));
  }

  void judge_unread_config() {
    std::string edit = formatted("add \"deepspeed_config_file: {}\" under deepspeed_config", config_->name);
    if (type_ != "DEEPSPEED") edit = "set distributed_type: DEEPSPEED, and " + edit;
    if (const auto keys = keys_refused_beside_config(); !keys.empty()) {
      edit += formatted(", and remove {}, which Accelerate refuses beside it", join(keys, ", "));
    }
    std::vector<std::string>& others = result_.findings.others;
    note(formatted("it {}, so {} is never read, unless the program itself opens it. To use it, {}",
                   type_ == "DEEPSPEED" ? "has no deepspeed_config_file" : "does not use DeepSpeed",
                   config_->name, edit));
    std::rotate(others.begin(), others.end() - 1, others.end());
    Findings later;
    result_.intended = read_named_config(later);
    for (const std::string& text : later.fatal)
      others.push_back("Once it is read, this stops the run. " + text);
    others.insert(others.end(), later.others.begin(), later.others.end());
  }

  const SettingsFile& file_;
  Fields root_;
  const std::optional<SettingsFile>& config_;
  const Machines& machines_;
  std::string type_;
  Diagnosis result_;
};

}  // namespace

Diagnosis diagnose_accelerate(const SettingsFile& accelerate, const std::optional<SettingsFile>& config,
                              const Machines& machines) {
  AccelerateJudge judge(accelerate, config, machines);
  try {
    judge.judge_file();
  } catch (const InputError& error) {
    throw InputError(formatted("{}: {}", accelerate.name, error.what()));
  }
  return judge.judge_config();
}

}  // namespace deepscale::inspect
