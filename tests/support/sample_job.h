#pragma once

#include "lib/base/json.h"

namespace deepscale {

/// A valid job, with a JSON merge patch applied to its spec.
inline Json sample_job(const std::string& spec_patch = "{}") {
  Json job = Json::parse(R"({
    "apiVersion": "deepscale.io/v1alpha1", "kind": "DeepScaleJob",
    "metadata": {"name": "job", "namespace": "ns", "uid": "job-uid"},
    "spec": {"nodes": 2, "volume": {"claimName": "shared"},
             "train": {"model": "125M", "data": {"path": "a.txt"}, "steps": 100, "globalBatchSize": 24}}})");
  job["spec"].merge_patch(Json::parse(spec_patch));
  return job;
}

}  // namespace deepscale
