#pragma once

// The objects that the operator creates for a job. The job owns them, so deleting it needs no finalizer.

#include <string>

#include "core/cluster/marks.h"
#include "operator/objects/job.h"

namespace deepscale::op {

inline constexpr const char* kPodGroupLabel = "kueue.x-k8s.io/pod-group-name";
inline constexpr const char* kPlannedRankAnnotation = "deepscale.io/planned-rank";
inline constexpr const char* kGenerationAnnotation = "deepscale.io/pod-generation";
inline constexpr const char* kBlueprintAnnotation = "deepscale.io/blueprint";

/// Its name follows from the job, the rank and the generation, so creating it twice is harmless. Without a
/// node it may go anywhere, and has no rank yet. `group` is its pod group in Kueue, if any.
Json pod_object(const Job& job, int rank, const std::string& node, int generation,
                const std::string& group = "");

Json key_secret_object(const Job& job, const std::string& key);

Json hostfile_object(const Job& job, const std::string& hostfile);

struct Event {
  bool is_warning = false;
  std::string reason;
  std::string message;
};

Json event_object(const Job& job, const Event& event, Time now);

}  // namespace deepscale::op
