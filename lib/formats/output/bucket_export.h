#pragma once

// model_folder.h, for a bucket. Users name model/ as it is, so its objects cannot lie under a generation's
// name. Instead they wait as uploads until all have arrived, and a later generation aborts those before it
// writes.

#include "lib/formats/output/bucket_claim.h"
#include "lib/formats/output/model_folder.h"
#include "lib/storage/new_files.h"

namespace deepscale {

bool is_exported_to_bucket(const BucketClaim& claim, int64_t step, const std::string& settings, Export kind);

/// Returns the new names of the user's objects that stood in the way.
std::vector<fs::path> export_to_bucket(BucketClaim& claim, int64_t step, const std::string& settings,
                                       Export kind, const std::function<void(StagedObjects&)>& write);

/// All uploads into that folder, of which the claim's own generation must have none under way.
void abort_earlier_uploads(const BucketClaim& claim, const fs::path& folder);

/// Those that make a model's weights loadable come last.
void complete_export(const StagedObjects& staged, const std::set<std::string>& left_out = {});

}  // namespace deepscale
