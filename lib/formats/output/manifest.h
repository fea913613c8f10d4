#pragma once

// A checkpoint's manifest.json. docs/checkpoints.md describes the format.

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/model/box.h"
#include "lib/model/model_use.h"
#include "lib/training/gradient_scaling.h"

namespace deepscale {

inline constexpr int kCheckpointVersion = 1;

/// A stored tensor's name is one of these and then the parameter's.
inline constexpr std::string_view kWeightsPrefix = "weights/";
inline constexpr std::string_view kFirstMomentPrefix = "exp_avg/";
inline constexpr std::string_view kSecondMomentPrefix = "exp_avg_sq/";

/// The checkpoint's files are not as they were written.
class DamagedCheckpoint : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One box of a tensor, stored as the tensor `key` of a shard.
struct Piece {
  std::string file;
  std::string key;
  Box box;
  std::string checksum;
};

struct StoredTensor {
  std::string dtype;
  Shape shape;
  std::vector<Piece> pieces;  ///< They cover the tensor and do not overlap.
};

using TensorIndex = std::map<std::string, StoredTensor>;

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
  std::string dtype = "F32";  ///< The type that the model came in.
  Json metrics_tail;          ///< Only in the agents' memory: see MetricsLog::unsynced.
};

/// Throws InputError for the checkpoint of a user's Python module, whose model only its script knows.
void refuse_own_module(const Manifest& manifest, const std::string& location);

std::string manifest_text(const Manifest& manifest);

/// Throws DamagedCheckpoint, or InputError if a later release wrote it.
Manifest parse_manifest(std::string_view text, const std::string& source);

/// How each rank tells rank 0 of the pieces that it wrote.
std::string index_text(const TensorIndex& index);
void merge_index(std::string_view text, TensorIndex& into);

}  // namespace deepscale
