#pragma once

#include <CLI/CLI.hpp>

#include "cli/common/command.h"
#include "cli/common/job_file.h"
#include "cli/common/job_options.h"
#include "cli/plan/here.h"
#include "cli/run/run.h"

namespace deepscale::cli {

inline void add_run_command(CLI::App& app, Command& command) {
  struct Flags {
    std::string file;
    std::vector<std::string> settings;
    std::vector<std::string> inputs;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App* verb = app.add_subcommand("run", "Train a job on this machine, without Kubernetes");
  add_job_options(*verb, flags->file, flags->settings, flags->inputs);
  verb->footer("Example: deepscale run examples/tiny-llama.yaml --set spec.nodes=2");
  verb->callback([&command, flags] {
    command = [flags] {
      const Json job = read_local_job(flags->file, flags->settings, flags->inputs);
      const JobSpec settled = settled_here(parse_job_file(job, flags->file));
      check_here(settled);
      return run_job(settled);
    };
  });
}

}  // namespace deepscale::cli
