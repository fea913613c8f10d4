#include "lib/deepspeed/keys.h"

#include <algorithm>
#include <map>

#include "lib/base/fields.h"
#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

namespace deepscale::deepspeed {
namespace {

/// The keys of one section by kind, separated by spaces.
struct SectionKeys {
  std::string_view path;
  bool is_strict;
  std::string_view honoured, idle, unsupported, removed;
};

constexpr SectionKeys kSections[] = {
    {"", false,
     "train_batch_size train_micro_batch_size_per_gpu gradient_accumulation_steps gradient_clipping "
     "optimizer scheduler fp16 bf16 bfloat16 zero_optimization tensor_parallel data_types "
     "gradient_allreduce_op",
     "activation_checkpointing aio allgather_size checkpoint comet comms_logger communication_data_type "
     "compile csv_monitor data_parallel_size dataloader_drop_last datastates_ckpt deterministic_mode "
     "disable_allgather disable_python_gc dump_state flops_profiler gradient_predivide_factor log_level "
     "managed_gradient_accumulation memory_breakdown pipeline prescale_gradients "
     "seq_parallel_communication_data_type steps_per_print tensorboard timers "
     "use_data_before_expert_parallelism vocabulary_size wall_clock_breakdown wandb "
     "zero_allow_untested_optimizer zero_force_ds_cpu_optimizer",
     "autotuning data_efficiency expert_parallel hybrid_engine quantization sequence_parallel_size "
     "torch_autocast weight_quantization",
     "amp compression_training curriculum_learning eigenvalue elasticity graph_harvesting nebula "
     "progressive_layer_drop quantize_training sparse_attention sparse_gradients"},
    {"optimizer", false, "type params", "legacy_fusion"},
    {"optimizer.params", true, "lr betas eps weight_decay adam_w_mode torch_adam bias_correction",
     "foreach fp32_optimizer_states fused set_grad_none", "amsgrad maximize", "max_grad_norm"},
    {"scheduler", false, "type params"},
    {"scheduler.params", true,
     "warmup_min_lr warmup_max_lr warmup_num_steps warmup_type total_num_steps warmup_min_ratio "
     "cos_min_ratio last_batch_iteration"},
    {"fp16", true,
     "enabled loss_scale initial_scale_power loss_scale_window hysteresis consecutive_hysteresis "
     "min_loss_scale",
     "auto_cast", "fp16_master_weights_and_grads"},
    {"bf16", true, "enabled", "check_grad_overflow immediate_grad_update",
     "bf16_master_weights_and_grads bf16_optimizer_states"},
    {"zero_optimization", true, "stage offload_optimizer offload_param cpu_offload cpu_offload_param",
     "allgather_bucket_size allgather_partitions allgather_sequential compute_grad_norm contiguous_gradients "
     "cpu_offload_use_pin_memory elastic_checkpoint enable_sanity_checks gather_16bit_weights_on_model_save "
     "ignore_unused_parameters leaf_module legacy_stage1 load_from_fp32_weights log_trace_cache_warnings "
     "max_live_parameters max_reuse_distance memory_efficient_linear model_persistence_threshold "
     "module_granularity_threshold overlap_comm override_module_apply param_persistence_threshold "
     "parameter_alignment pipeline_loading_checkpoint prefetch_bucket_size reduce_bucket_size reduce_scatter "
     "reflow retain_gpu_grad_partition_until_step round_robin_gradients save_muon_momentum_buffer_in_memory "
     "stage3_allgather_sequential stage3_gather_16bit_weights_on_model_save "
     "stage3_gather_fp16_weights_on_model_save stage3_max_live_parameters stage3_max_reuse_distance "
     "stage3_model_persistence_threshold stage3_module_granularity_threshold "
     "stage3_param_persistence_threshold "
     "stage3_prefetch_bucket_size stage3_use_all_reduce_for_fetch_params sub_group_size "
     "use_all_reduce_for_fetch_params use_multi_rank_bucket_allreduce zero_hpz_partition_size",
     "zenflow zero_quantized_gradients zero_quantized_nontrainable_weights zero_quantized_weights",
     "mics_hierarchical_params_gather mics_shard_size zeropp_loco_param"},
    {"zero_optimization.offload_optimizer", true, "device ratio",
     "buffer_count cpuadam_cores_perc fast_init nvme_path pin_memory pipeline_read pipeline_write "
     "super_offload"},
    {"zero_optimization.offload_param", true, "device",
     "buffer_count buffer_size max_in_cpu nvme_path pin_memory"},
    {"tensor_parallel", true, "autotp_size",
     "dtype injection_policy_tuple keep_module_on_host kernel_inject partition_config preset_model "
     "replace_with_kernel_inject tensor_parallel tp tp_overlap_comm vocab_parallel_ce_backend "
     "vocab_parallel_embedding vocab_parallel_lm_head"},
    {"data_types", false, "grad_accum_dtype", "buffer_dtype keep_in_fp32_modules", "param_dtype"},
    {"checkpoint", false, "",
     "checkpoint_serialization load_universal parallel_write tag_validation use_node_local_storage writer"},
    {"activation_checkpointing", false, "",
     "contiguous_memory_optimization cpu_checkpointing number_checkpoints partition_activations profile "
     "synchronize_checkpoint_boundary"},
};

/// Settings of other tools that stray into configs.
constexpr std::pair<std::string_view, std::string_view> kForeignKeys[] = {
    {"mixed_precision", R"(That is Accelerate's name; here write "bf16": {"enabled": true}, or "fp16")"},
    {"zero_stage", "That is Accelerate's name; here it is zero_optimization.stage"},
    {"max_grad_norm", "That is transformers' name; here it is gradient_clipping"},
    {"learning_rate", "That is transformers' name; here it is optimizer.params.lr"},
    {"opt_level", "That is a setting of Apex. Remove it"},
    {"gradient_checkpointing", "The program turns that on, not the config"},
};

std::string joined_path(std::string_view section, std::string_view key) {
  return section.empty() ? std::string(key) : formatted("{}.{}", section, key);
}

std::map<std::string_view, KeyKind> keys_of(const SectionKeys& section) {
  std::map<std::string_view, KeyKind> keys;
  for (auto [names, kind] : {std::pair{section.honoured, KeyKind::kHonoured},
                             {section.idle, KeyKind::kIdle},
                             {section.unsupported, KeyKind::kUnsupported},
                             {section.removed, KeyKind::kRemoved}}) {
    while (!names.empty()) {
      const std::string_view name = names.substr(0, names.find(' '));
      keys[name] = kind;
      names.remove_prefix(std::min(name.size() + 1, names.size()));
    }
  }
  return keys;
}

std::vector<std::string_view> live_names(const SectionKeys& section) {
  std::vector<std::string_view> names;
  for (const auto& [name, kind] : keys_of(section)) {
    if (kind != KeyKind::kRemoved) names.push_back(name);
  }
  return names;
}

std::string advice_for(const std::string& key, const SectionKeys& here) {
  for (const auto& [name, advice] : kForeignKeys) {
    if (name == key) return std::string(advice);
  }
  if (key.find('.') != std::string::npos) return "Write each part of the path as a section of its own";
  for (const SectionKeys& section : kSections) {
    if (std::ranges::count(live_names(section), key) == 0) continue;
    return section.path.empty() ? "Move it to the top level" : formatted("Move it into {}", section.path);
  }
  const auto guess = [&](const SectionKeys& section) {
    const std::string nearest = nearest_word(key, live_names(section));
    return nearest.empty() ? "" : formatted("Did you mean {}?", joined_path(section.path, nearest));
  };
  std::string advice = guess(here);
  for (const SectionKeys& section : kSections) {
    if (advice.empty()) advice = guess(section);
  }
  return advice.empty() ? "Remove it" : advice;
}

bool asks_for_nothing(const std::string& key, const Json& value) {
  if (key == "sequence_parallel_size") return value == 1;
  if (key == "mics_shard_size") return value == -1;
  return value.is_null() || value == false || (value.is_object() && value.empty()) ||
         at_path(value, "enabled") == false;
}

/// Other optimizers and schedulers have parameters of their own.
bool knows_parameters(const Json& parent) {
  const std::string type = lower_case(text_at(parent, "type"));
  return type.starts_with("warmup") || type == "adam" || type == "adamw";
}

void survey_section(const Json& object, const SectionKeys& section, std::vector<KeyUse>& uses) {
  const auto known = keys_of(section);
  for (const auto& [key, value] : object.items()) {
    const std::string path = joined_path(section.path, shorten(key, 60));
    const auto found = known.find(key);
    if (found == known.end()) {
      uses.push_back({path, KeyKind::kUnknown, false, section.is_strict && !is_auto(value),
                      advice_for(shorten(key, 60), section)});
      continue;
    }
    const auto* inner = std::ranges::find(kSections, path, &SectionKeys::path);
    if (inner != std::end(kSections) && value.is_object() && (key != "params" || knows_parameters(object))) {
      survey_section(value, *inner, uses);
    } else {
      uses.push_back({path, found->second, asks_for_nothing(key, value), found->second == KeyKind::kRemoved});
    }
  }
}

}  // namespace

std::vector<KeyUse> survey_keys(const Json& config) {
  std::vector<KeyUse> uses;
  survey_section(config, kSections[0], uses);
  return uses;
}

Json without_auto(const Json& value) {
  if (!value.is_object()) return value;
  Json result = Json::object();
  for (const auto& [key, item] : value.items()) {
    if (!is_auto(item)) result[key] = without_auto(item);
  }
  return result;
}

Json modernised(Json config) {
  for (const char* section : {"fp16", "bf16", "bfloat16", "zero_optimization", "tensor_parallel"}) {
    if (config.contains(section)) config[section] = with_typed_values(config[section]);
  }
  if (config.contains("bfloat16")) {
    if (config.contains("bf16")) Fields(config, "").fail("bfloat16", "is the old name of bf16. Keep one");
    config["bf16"] = config["bfloat16"];
    config.erase("bfloat16");
  }
  if (at_path(config, "zero_optimization").is_null()) return config;
  Json& zero = config["zero_optimization"];
  if (zero.is_boolean()) zero = {{"stage", zero == true ? 1 : 0}};
  const Fields fields(zero, "zero_optimization");
  for (const auto& [old_key, key] :
       {std::pair{"cpu_offload", "offload_optimizer"}, {"cpu_offload_param", "offload_param"}}) {
    if (!fields.has(old_key)) continue;
    if (fields.has(key)) fields.fail(old_key, formatted("is the old form of {}. Keep one", key));
    if (!is_auto(zero[old_key])) zero[key] = {{"device", fields.flag(old_key, false) ? "cpu" : "none"}};
    zero.erase(old_key);
  }
  return config;
}

}  // namespace deepscale::deepspeed
