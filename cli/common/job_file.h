#pragma once

#include <string>
#include <vector>

#include "lib/job/spec.h"

namespace deepscale::cli {

/// Applies "PATH=VALUE", such as "spec.nodes=8" or "spec.train.optimizer.betas[1]=0.99". The value is read as
/// YAML, and null removes the field. Throws InputError.
void apply_setting(Json& job, const std::string& setting);

/// Applies "NAME=VALUE" to `spec.inputs`. The value is read as that input's type, so text needs no quotes.
/// Throws InputError for an input that the job lacks, and a value of another type.
void apply_input(Json& job, const std::string& input);

/// Reads the one DeepScaleJob in a YAML or JSON file ("-" is standard input), which may hold other objects
/// too, and applies the settings and then the inputs. Throws InputError.
Json read_job(const std::string& path, const std::vector<std::string>& settings,
              const std::vector<std::string>& inputs = {});

/// Like `read_job`, for use without a cluster. A `deepspeedConfig` is taken from its ConfigMap in the same
/// file, or, if the job gives it no source, from this process's DEEPSPEED_CONFIG_JSON.
Json read_local_job(const std::string& path, const std::vector<std::string>& settings,
                    const std::vector<std::string>& inputs = {});

/// `parse_job` and `check_api_rules`, with errors that start with the file's path.
JobSpec parse_job_file(const Json& job, const std::string& path);

/// The objects beside the job in its file, each as "KIND NAME". None for a pipe, which cannot be read again.
std::vector<std::string> other_objects_in(const std::string& path);

}  // namespace deepscale::cli
