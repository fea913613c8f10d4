#pragma once

#include "lib/formats/model/model_source.h"
#include "lib/formats/output/durable_store.h"
#include "lib/training/train_spec.h"

namespace deepscale {

/// For `on_progress` to throw.
struct ExportStopped : std::exception {};

/// Writes adapter/, if the job has adapters, and model/ from the checkpoint of `step`, unless they
/// are up to date. All ranks call it. They share the files of a model that has several, and otherwise leave
/// it all to rank 0, to which it returns what to tell the user. If one throws, nothing half-written stays.
std::vector<std::string> export_results(DurableStore& store, const HostGroup& everyone, int64_t step,
                                        const TrainSpec& spec, const ModelSource& source,
                                        const OnProgress& on_progress);

}  // namespace deepscale
