#pragma once

#include <CLI/CLI.hpp>

namespace deepscale::cli {

/// The arguments of `read_job`, for a verb that starts a job.
inline void add_job_options(CLI::App& verb, std::string& file, std::vector<std::string>& settings,
                            std::vector<std::string>& inputs) {
  verb.add_option("job", file, "A file with a DeepScaleJob, or - for standard input")->required();
  verb.add_option("--input", inputs, "Give one of spec.inputs a value; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  verb.add_option("--set", settings, "Change a field; may be repeated")
      ->type_name("PATH=VALUE")
      ->allow_extra_args(false);
}

}  // namespace deepscale::cli
