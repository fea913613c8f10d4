#pragma once

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/common/command.h"
#include "cli/export/export.h"
#include "completion_script.h"

namespace deepscale::cli {

inline void add_export_command(CLI::App& app, Command& command) {
  struct Flags {
    std::string checkpoint;
    std::string folder;
    std::string tokenizer;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App* verb = app.add_subcommand("export", "Write a checkpoint's model as transformers loads it");
  verb->add_option("checkpoint", flags->checkpoint, "A checkpoint, or a job's output folder for its newest")
      ->required();
  verb->add_option("folder", flags->folder, "Where to write it; must be new or empty")->required();
  verb->add_option("--tokenizer", flags->tokenizer,
                   "A folder with the tokenizer. Default: the run's model's");
  verb->footer("Example: deepscale export runs/smol/checkpoints/step-300 models/tuned");
  verb->callback([&command, flags] {
    command = [flags] {
      std::cout << export_checkpoint(flags->checkpoint, flags->folder, flags->tokenizer) << '\n';
      return 0;
    };
  });
}

inline void add_completion_command(CLI::App& app, Command& command) {
  CLI::App* verb = app.add_subcommand("completion", "Print the commands' completion for bash and zsh");
  verb->add_option("shell", "May be left out, since one script serves both")
      ->check(CLI::IsMember({"bash", "zsh"}));
  verb->footer("Example: source <(deepscale completion)");
  verb->callback(
      [&command] { command = [] { return std::cout << kCompletionScript << std::flush ? 0 : 1; }; });
}

}  // namespace deepscale::cli
