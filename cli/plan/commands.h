#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "cli/common/command.h"
#include "cli/plan/converters.h"
#include "cli/plan/plan.h"

namespace deepscale::cli {

/// Adds a verb that prints what `answer` makes of its flags, which are returned for the options to fill.
template <typename Flags>
std::pair<CLI::App*, Flags*> add_calculator(CLI::App& app, Command& command, const char* name,
                                            const char* description, std::string (*answer)(const Flags&)) {
  const auto flags = std::make_shared<Flags>();
  CLI::App* verb = app.add_subcommand(name, description);
  verb->add_option("-o,--output", flags->output, "The form of the answer")
      ->check(CLI::IsMember({"text", "json"}));
  verb->callback([&command, flags, answer] {
    command = [flags, answer] {
      if (!(std::cout << answer(*flags) << std::flush))
        throw std::runtime_error("cannot write to standard output");
      return 0;
    };
  });
  return {verb, flags.get()};
}

inline void add_planning_options(CLI::App& verb, PlanFlags& flags) {
  verb.add_option("--hardware", flags.hardware, "An instance type, a GPU, local, or a YAML file")
      ->type_name("NAME|FILE");
  verb.add_option("--engine", flags.engine, "deepscale, megatron, deepspeed or nanotron")
      ->capture_default_str();
  verb.add_flag("--search", flags.search, "List every layout that fits, fastest first");
  verb.add_option("--node-mtbf-days", flags.reliability.node_days_between_failures,
                  "How long one node runs between failures")
      ->capture_default_str();
  verb.add_option("--save-seconds", flags.reliability.save_seconds,
                  "How long a checkpoint takes to write. Default: from its size");
  verb.add_option("--restart-seconds", flags.reliability.restart_seconds, "From a failure to the next step")
      ->capture_default_str();
}

inline void add_plan_commands(CLI::App& app, Command& command) {
  const auto [plan, job] =
      add_calculator(app, command, "plan",
                     "Predict whether a job fits, how fast it runs, and which layout is best", plan_job);
  plan->add_option("job", job->file, "A file with a DeepScaleJob, or - for standard input")->required();
  plan->add_option("--set", job->settings, "Change a field; may be repeated")
      ->type_name("PATH=VALUE")
      ->allow_extra_args(false);
  add_planning_options(*plan, *job);
  plan->footer("Example: deepscale plan examples/llama-70b.yaml --hardware p5.48xlarge --search");

  const auto [dlcalc, file] =
      add_calculator(app, command, "3dtrn", "Plan from a YAML file of dlcalc", plan_dlcalc);
  file->engine = "megatron";
  dlcalc->add_option("cfg_path", file->file, "The file, or - for standard input")->required();
  add_planning_options(*dlcalc, *file);
  dlcalc->footer("Example: 3dtrn llama3_70b.yaml --search");

  const auto [daily, rate] =
      add_calculator(app, command, "sps2tpd", "Convert samples a second to tokens a day", tokens_per_day);
  daily->add_option("-t,--samples-per-sec", rate->samples_per_second, "The speed of training")->required();
  daily->add_option("-s,--seqlen", rate->sequence_length, "Tokens in a sample")->required();
  daily->add_option("-g,--goodput", rate->goodput, "The share of the time that trains, from 0 to 1")
      ->capture_default_str();
  daily->footer("Example: sps2tpd --samples-per-sec 100 --seqlen 4096");

  const auto [mfu, run] = add_calculator(app, command, "sps2mfu",
                                         "Convert samples a second to model FLOPs utilization", utilization);
  mfu->add_option("-s,--samples-per-sec", run->samples_per_second, "The speed of training")->required();
  mfu->add_option("-l,--seqlen", run->sequence_length, "Tokens in a sample")->required();
  mfu->add_option("-m,--model-size", run->model_size, "Parameters, such as 350m, 70b or 1.2t")->required();
  mfu->add_option("-n,--n-accelerators", run->accelerators, "Such as 16, or 2x8")->required();
  mfu->add_option("-t,--tflops-per-accelerator", run->tflops, "The peak of one")->required();
  mfu->footer("Example: sps2mfu -s 50 -l 2048 -m 7b -n 4x8 -t 312");
}

}  // namespace deepscale::cli
