#pragma once

// The objects that the operator creates for a job. The job owns them, so deleting it needs no finalizer.

#include <string>

#include "operator/objects/job.h"

namespace deepscale::op {

inline constexpr const char* kJobLabel = "deepscale.io/job";
inline constexpr const char* kRankLabel = "deepscale.io/node-rank";
inline constexpr const char* kNodeAnnotation = "deepscale.io/node";
inline constexpr const char* kGenerationAnnotation = "deepscale.io/pod-generation";
inline constexpr const char* kBlueprintAnnotation = "deepscale.io/blueprint";

/// Its name follows from the job, the rank and the generation, so creating it twice is harmless.
Json pod_object(const Job& job, int rank, const std::string& node, int generation);

Json key_secret_object(const Job& job, const std::string& key);

Json hostfile_object(const Job& job, const std::string& hostfile);

struct Event {
  bool is_warning = false;
  std::string reason;
  std::string message;
};

Json event_object(const Job& job, const Event& event, Time now);

}  // namespace deepscale::op
