#pragma once

#include <memory>
#include <optional>

#include "lib/formats/model/model_source.h"
#include "lib/formats/output/generation.h"
#include "lib/formats/tensors/training_data.h"
#include "lib/training/host_group.h"
#include "lib/training/identity.h"
#include "lib/training/train_spec.h"
#include "trainer-image/runtime/device/environment.h"

namespace deepscale {

/// Where a run keeps the tokens that it has made of records.
inline fs::path token_store(const OutputFolder& folder) { return folder.bookkeeping() / "tokens"; }

inline Reading reading_in(const OutputFolder& folder, OnProgress on_progress = ignore_progress) {
  return {.indexes = folder.is_in_bucket() ? "" : folder.bookkeeping() / kTextIndexes,
          .on_progress = std::move(on_progress)};
}

/// If the folder's checkpoint was trained on the bytes of this very text, the form in which it took them.
std::optional<TextForm> bytes_in_checkpoint(const DataSpec& data, const OutputFolder& folder,
                                            const OnProgress& on_progress = ignore_progress);

/// The model and the data of a job, which are converted and tokenized by now. Rank 0 prints what the data
/// holds.
class TrainingInputs {
 public:
  /// Throws InputError, on some rank, if they are faulty or do not fit each other. What a checkpoint in the
  /// folder was trained on is read as it was then.
  TrainingInputs(const TrainSpec& spec, const RankEnvironment& place, OutputFolder folder);

  const std::shared_ptr<const ModelSource>& model() const { return model_; }
  const TrainingData& data() const { return data_; }
  const std::optional<TrainingData>& validation() const { return validation_; }
  /// On rank 0.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// Why adapters alone would not do for this data, or "".
  std::string reason_to_train_embeddings() const;

  /// For a checkpoint, and so for an export.
  Json config() const;
  ModelUse use() const;

  /// See run_identity. All ranks call it together, and read their shares of the files, unless the folder
  /// remembers the checksums for their sizes and times.
  Json identity(const TrainSpec& spec, const HostGroup& everyone, const OnProgress& on_progress);
  /// For rank 0, once it has claimed the folder.
  void remember_checksums() const;

 private:
  void check_fit(const DataSpec& spec);
  void warn_about(const Dataset& file, bool has_tokenizer);
  Digest digest_of(const ChecksumInput& input, const std::function<std::string()>& fingerprint,
                   const Json& known, const HostGroup& everyone, const OnProgress& on_progress);

  OutputFolder folder_;
  Reading reading_;
  std::shared_ptr<const ModelSource> model_;
  bool is_preset_;
  TrainingData data_;
  std::optional<TrainingData> validation_;
  std::vector<std::string> warnings_;
  Json checksums_ = Json::object();  // by a checksum of the input's stamp
};

}  // namespace deepscale
