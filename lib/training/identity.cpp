#include "lib/training/identity.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {
namespace {

void collect_differences(const Json& stored, const Json& wanted, const std::string& path,
                         std::vector<std::string>& differences) {
  if (wanted.is_object()) {
    if (path == "train.optimizer") {  // whose settings from a DeepSpeed config may be on either side alone
      for (const auto& [key, value] : stored.items()) {
        if (!wanted.contains(key))
          differences.push_back(formatted("{}.{} was {} and is now unset", path, key, to_text(value)));
      }
    }
    for (const auto& [key, value] : wanted.items()) {
      const bool is_noise = path == "train" && key == "noise";  // those are fields of the model too
      collect_differences(at_path(stored, key), value, is_noise ? "train.model" : path + "." + key,
                          differences);
    }
  } else if (stored == wanted || (stored.is_null() && path.ends_with(".checksum"))) {
    return;  // some checkpoints have only the fingerprints
  } else if (path.ends_with(".fingerprint") || path.ends_with(".checksum")) {
    const std::string text = path.starts_with("train.data") ? "train.data.path holds other tokens"
                                                            : "train.model starts from other weights";
    if (std::ranges::count(differences, text) == 0) differences.push_back(text);
  } else {
    differences.push_back(formatted("{} was {} and is now {}", path,
                                    stored.is_null() ? "unset" : to_text(stored), to_text(wanted)));
  }
}

/// What decides which tensors a checkpoint holds, and what they mean.
std::string adapters_text(const Json& identity) {
  if (!identity.contains("lora")) return "no adapters";
  const LoraSpec lora = lora_in(identity["lora"]);
  return formatted("adapters of rank {} and alpha {} on {}{}", lora.rank, lora.alpha.value(),
                   lora.targets.empty() ? "every linear layer" : join(lora.targets, ", "),
                   lora.trains_embeddings ? ", and a trained embedding" : "");
}

}  // namespace

Json run_identity(const TrainSpec& spec, const ModelConfig& model, const Digest& weights,
                  const Digest& data) {
  const OptimizerSpec& optimizer = spec.optimizer;
  Json identity = {{"model", model.structure},
                   {"data",
                    {{"fingerprint", data.fingerprint},
                     {"checksum", data.checksum},
                     {"sequenceLength", spec.data.sequence_length.value()},
                     {"shuffle", spec.data.shuffle}}},
                   {"globalBatchSize", spec.global_batch_size},
                   {"optimizer",
                    {{"lr", optimizer.lr},
                     {"betas", optimizer.betas},
                     {"eps", optimizer.eps},
                     {"weightDecay", optimizer.weight_decay},
                     {"clipNorm", optimizer.clip_norm},
                     {"schedule", optimizer.schedule},
                     {"warmupSteps", optimizer.warmup_steps}}},
                   {"seed", spec.seed}};
  if (optimizer.decays_vectors) identity["optimizer"]["decaysVectors"] = true;
  if (!optimizer.decouples_decay) identity["optimizer"]["decouplesDecay"] = false;
  if (const auto& curve = optimizer.curve) {
    identity["optimizer"]["deepspeedScheduler"] = {{"warmupType", curve->is_logarithmic ? "log" : "linear"},
                                                   {"startLr", curve->start_lr},
                                                   {"endLr", curve->end_lr}};
  }
  if (optimizer.min_lr > 0) identity["optimizer"]["minLr"] = optimizer.min_lr;
  if (optimizer.decay_steps > 0) identity["optimizer"]["decaySteps"] = optimizer.decay_steps;
  identity["noise"] = model.noise;
  identity["model"]["fingerprint"] = weights.fingerprint;
  identity["model"]["checksum"] = weights.checksum;
  if (spec.lora) {
    identity["lora"] = lora_json(*spec.lora);
    // No checkpoint holds the frozen weights, so the seed stands for random ones.
    if (weights.fingerprint.empty()) identity["model"]["fingerprint"] = formatted("seed {}", spec.seed);
  }
  return identity;
}

void check_resumable(const Json& stored, const Json& wanted, bool force, const std::string& folder) {
  if (const std::string was = adapters_text(stored), now = adapters_text(wanted); was != now) {
    throw InputError(formatted(
        "{} was trained with {}, and the job has {}. Restore train.lora, or choose another outputDir. "
        "To go on from its weights, name it as train.model",
        folder, was, now));
  }
  std::vector<std::string> differences;
  collect_differences(at_path(stored, "model"), at_path(wanted, "model"), "train.model", differences);
  if (!differences.empty()) {
    throw InputError(formatted("{} is a checkpoint of another model: {}. Choose another outputDir", folder,
                               join(differences, "; ")));
  }
  collect_differences(stored, wanted, "train", differences);
  if (!differences.empty() && !force) {
    throw InputError(
        formatted("{} was trained with other settings: {}. Restore them, choose another outputDir, or set "
                  "train.resume to force to go on with the new ones",
                  folder, join(differences, "; ")));
  }
}

}  // namespace deepscale
