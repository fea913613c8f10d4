#pragma once

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/common/command.h"
#include "cli/export/export.h"
#include "completion_script.h"

namespace deepscale::cli {

inline void add_export_command(CLI::App& app, Command& command) {
  const auto flags = std::make_shared<ExportFlags>();
  CLI::App* verb = app.add_subcommand("export", "Write a checkpoint's model as transformers loads it");
  verb->add_option("checkpoint", flags->checkpoint,
                   "A checkpoint, or a job's output folder for its best or newest")
      ->required();
  verb->add_option("folder", flags->folder, "Where to write it; must be new or empty")->required();
  verb->add_option("--tokenizer", flags->tokenizer,
                   "A folder with the tokenizer. Default: the run's model's");
  CLI::Option* dtype = verb->add_option("--dtype", flags->dtype, "Default: the type that the model came in")
                           ->check(CLI::IsMember({"fp32", "bf16", "fp16"}));
  verb->add_flag("--adapter", flags->adapter, "Write a LoRA run's adapters alone, for PEFT")->excludes(dtype);
  verb->add_option("--base", flags->base,
                   "A folder with a LoRA run's frozen weights. Default: the run's model");
  verb->footer("Example: deepscale export runs/smol/checkpoints/step-300 models/tuned");
  verb->callback([&command, flags] {
    command = [flags] {
      std::cout << export_checkpoint(*flags) << '\n';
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
