#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "cli/common/command.h"
#include "cli/explain/explain.h"

namespace deepscale::cli {

inline void add_inspect_commands(CLI::App& app, Command& command) {
  const auto flags = std::make_shared<inspect::ExplainFlags>();
  CLI::App* explain = app.add_subcommand(
      "explain", "Show which settings of Accelerate and DeepSpeed take effect, and why memory does not fall");
  explain->add_option("--model", flags->model, "A Hugging Face folder, hf://ORG/NAME or a preset")
      ->required();
  explain->add_option("--accelerate", flags->accelerate, "The YAML file that accelerate launch is given");
  explain->add_option("--deepspeed", flags->deepspeed, "A DeepSpeed config");
  explain->add_option("--nodes", flags->nodes, "The sizes to compare. Default: 1 and the file's, or 1,2")
      ->delimiter(',')
      ->check(CLI::Range(1, 100'000));
  explain->add_option("--slots-per-node", flags->slots_per_node, "GPUs in a node. Default: the file's, or 8")
      ->check(CLI::Range(1, 1024));
  explain->add_option("--sequence-length", flags->sequence_length, "For the activations. Default: up to 2048")
      ->check(CLI::Range(1, 1 << 30));
  explain->add_option("-o,--output", flags->output, "The form of the answer")
      ->check(CLI::IsMember({"text", "json"}));
  explain->footer(
      "Example: deepscale explain --model opt-350m --accelerate a.yaml --deepspeed d.json --nodes 1,2");
  explain->callback([&command, flags] {
    command = [flags] { return std::cout << inspect::explain(*flags) << std::flush ? 0 : 1; };
  });
}

}  // namespace deepscale::cli
