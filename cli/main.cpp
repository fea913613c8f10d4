// deepscale: the command line.

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/job_file.h"
#include "cli/run/run.h"
#include "formats/files/file.h"

int main(int argc, char** argv) {
  using namespace deepscale;
  CLI::App app("Trains large models, and keeps them training while parts fail.", "deepscale");
  app.set_version_flag("--version", DEEPSCALE_VERSION);
  app.require_subcommand(1);

  std::string job_file;
  std::vector<std::string> settings;
  CLI::App* run = app.add_subcommand("run", "Train a job on this machine, without Kubernetes");
  run->add_option("job", job_file, "A file with a DeepScaleJob, or - for standard input")->required();
  run->add_option("--set", settings, "Change a field; may be repeated")
      ->type_name("PATH=VALUE")
      ->allow_extra_args(false);
  run->footer("Example: deepscale run examples/tiny-llama.yaml --set spec.nodes=2");
  CLI11_PARSE(app, argc, argv);

  try {
    return cli::run_job(cli::load_job(job_file, settings));
  } catch (const fs::filesystem_error& error) {
    std::cerr << "deepscale: " << describe(error) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "deepscale: " << error.what() << '\n';
  }
  return 1;
}
