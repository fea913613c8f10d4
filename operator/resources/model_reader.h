#pragma once

// The short-lived pod, without GPUs, that reads a model's config from the volume. It answers in its
// termination message, so it needs no key and no port. It lacks the job's label, since it is none of its
// ranks.

#include <string>

#include "operator/resources/job.h"

namespace deepscale::op {

struct ModelReader {
  Time created;
  bool has_ended = false;
  Json report;         ///< Once it has ended: what `report_model` gave, or null if it failed.
  std::string detail;  ///< Why it waits or failed, if Kubernetes says.
};

std::string reader_name(const Job& job);

/// Whether the model's path leads into a PersistentVolumeClaim, which looks the same from every node.
bool is_model_on_claim(const Job& job);

/// It has the user, the nodes and the volumes of the job's pods, but for those that its coming first could
/// bind to the wrong place.
Json reader_object(const Job& job);

ModelReader parse_reader(const Json& pod);

}  // namespace deepscale::op
