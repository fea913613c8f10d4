#pragma once

#include <memory>
#include <optional>

#include "lib/formats/model/model_source.h"
#include "lib/formats/output/generation.h"
#include "lib/formats/tensors/dataset.h"
#include "lib/training/identity.h"
#include "lib/training/train_spec.h"
#include "trainer-image/runtime/comm/group.h"
#include "trainer-image/runtime/device/environment.h"

namespace deepscale {

/// The model and the data of a job.
class TrainingInputs {
 public:
  /// Throws InputError, on some rank, if they are faulty or do not fit each other. What a checkpoint in the
  /// folder was trained on is read as it was then.
  TrainingInputs(const TrainSpec& spec, const RankEnvironment& place, OutputFolder folder);

  const std::shared_ptr<const ModelSource>& model() const { return model_; }
  const Dataset& data() const { return data_; }
  const std::optional<Dataset>& validation() const { return validation_; }
  /// On rank 0.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// For a checkpoint, and so for an export.
  Json config() const;
  ModelUse use() const;

  /// See run_identity. All ranks call it together, and read their shares of the files, unless the folder
  /// remembers the checksums for their sizes and times.
  Json identity(const TrainSpec& spec, const Group& everyone, const OnProgress& on_progress);
  /// For rank 0, once it has claimed the folder.
  void remember_checksums() const;

 private:
  void check_fit();
  std::string checksum_of(const ChecksumInput& input, const Group& everyone, const OnProgress& on_progress);

  OutputFolder folder_;
  std::shared_ptr<const ModelSource> model_;
  bool is_preset_;
  Dataset data_;
  std::optional<Dataset> validation_;
  std::vector<std::string> warnings_;
  Json checksums_ = Json::object();  // by a checksum of the input's stamp
};

}  // namespace deepscale
