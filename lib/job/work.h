#pragma once

// The fields of a job that say what its agents start, and with what.

#include <optional>
#include <string>
#include <vector>

#include "lib/job/inputs.h"

namespace deepscale {

/// `WorkSpec::json`, in an agent's environment.
inline constexpr const char* kWorkVariable = "DEEPSCALE_WORK";
/// A whole DeepSpeed config, in the training container's environment.
inline constexpr const char* kConfigTextVariable = "DEEPSPEED_CONFIG_JSON";

/// The path of the config with its overrides, as plain JSON, in a rank's environment.
inline constexpr const char* kDeepSpeedConfigVariable = "DEEPSCALE_DEEPSPEED_CONFIG";

enum class Launcher { kTorch, kNode, kDeepSpeed, kAccelerate, kMpi };

std::string_view launcher_name(Launcher launcher);

struct ConfigSpec {
  enum class Source { kPath, kConfigMap, kInline, kVariable };
  Source source = Source::kVariable;
  std::string path;
  std::string config_map;
  std::string key;  ///< In the ConfigMap. Empty for its only one.
  Json contents;    ///< Inline: the config, or its text.
  Json overrides;   ///< By dotted path, or null.
};

struct ResumeSpec {
  std::string glob;           ///< Relative to the output folder.
  std::string complete_when;  ///< A file inside a match. If empty, every match is complete.
  std::vector<std::string> arguments;
};

struct CodeSpec {
  std::string config_map;
  Json items;  ///< As in a pod's configMap volume, or null.
};

struct WorkSpec {
  bool is_own_program = false;  ///< Else the built-in trainer.
  Launcher launcher = Launcher::kTorch;
  std::vector<std::string> launcher_arguments;
  Inputs inputs;
  std::optional<ConfigSpec> config;
  std::optional<ResumeSpec> resume;
  std::optional<CodeSpec> code;
  Json json = Json::object();  ///< These fields as written, with the defaults that depend on the template.
};

/// Reads those fields of a job's spec, and checks every placeholder in them and in `command`, which is
/// empty for the built-in trainer. Throws InputError.
WorkSpec parse_work(const Fields& spec, const std::vector<std::string>& command, bool has_config_variable);

/// Reads `WorkSpec::json` again.
WorkSpec restore_work(const Json& json);

/// Where things are on one node. All paths are absolute.
struct Places {
  std::string base;  ///< Where relative paths start.
  std::string output;
  std::string hostfile;
  std::string config;
};

/// The placeholders that are the same for all ranks. Path inputs become absolute.
Placeholders shared_placeholders(const WorkSpec& work, const Places& places);

/// What one rank runs: `command`, and the arguments of `resumeFrom` if there is a checkpoint.
std::vector<std::string> rank_command(const WorkSpec& work, const std::vector<std::string>& command,
                                      Placeholders values, int local_rank, const std::string& checkpoint);

/// The config that the ranks get, given the text of its source (ignored for an inline one).
/// Throws InputError, naming `origin`.
Json resolve_config(const ConfigSpec& config, std::string_view text, const std::string& origin,
                    const Placeholders& values);

}  // namespace deepscale
