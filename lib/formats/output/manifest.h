#pragma once

// A checkpoint's manifest.json. docs/checkpoints.md describes the format.

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/formats/output/tensor_index.h"
#include "lib/model/model_use.h"
#include "lib/training/gradient_scaling.h"

namespace deepscale {

inline constexpr int kCheckpointVersion = 2;

/// A stored tensor's name is one of these and then the parameter's.
inline constexpr std::string_view kWeightsPrefix = "weights/";
inline constexpr std::string_view kFirstMomentPrefix = "exp_avg/";
inline constexpr std::string_view kSecondMomentPrefix = "exp_avg_sq/";

/// The checkpoint's files are not as they were written.
class DamagedCheckpoint : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Manifest {
  int64_t step = 0;
  int64_t optimizer_steps = 0;  ///< The updates that AdamW has made, for its bias correction.
  Json identity;                ///< See run_identity.
  Json config;                  ///< The model's config.json.
  TensorIndex tensors;
  std::string source;  ///< The folder that the model came from, if any, which has its tokenizer.
  std::optional<GradientScaling::State> loss_scale;  ///< Of a run in fp16.
  ModelUse use;
  Json metrics;  ///< The step's line, if that waits for a validation before it goes to metrics.jsonl.
  std::string dtype = "F32";              ///< The type that the model came in.
  Json metrics_tail;                      ///< Only in the agents' memory: see MetricsLog::unsynced.
  std::map<int64_t, std::string> shards;  ///< By rank, the checksum of each one's index. None in version 1.
};

/// Throws InputError for the checkpoint of a user's Python module, whose model only its script knows.
void refuse_own_module(const Manifest& manifest, const std::string& location);

std::string manifest_text(const Manifest& manifest);

/// Throws DamagedCheckpoint, or InputError if a later release wrote it.
Manifest parse_manifest(std::string_view text, const std::string& source);

/// A shard's. Throws DamagedCheckpoint.
TensorIndex parse_index(std::string_view text, const std::string& source);

/// The text of a manifest that has the tensors and shards of all these, and the rest of the first. It is a
/// HostGroup::Merge, and throws as parse_manifest does.
std::string merge_manifests(const std::vector<std::string>& texts);

/// What a rank gives to that. Only rank 0 needs to say more than where its pieces are.
std::string shard_manifest_text(Manifest manifest, int rank);

}  // namespace deepscale
