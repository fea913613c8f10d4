#include "trainer-image/agent/launch/preparation.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/hjson.h"
#include "lib/base/text.h"
#include "lib/process/search_path.h"
#include "trainer-image/agent/launch/code.h"
#include "trainer-image/agent/launch/python_modules.h"

namespace deepscale::agent {
namespace {

constexpr const char* kCommandField = "spec.template.spec.containers[0].command";

/// Runs `step`, and says what a fault of the file system kept it from.
template <typename Step>
void try_to(std::string_view purpose, const Step& step) {
  try {
    step();
  } catch (const fs::filesystem_error& error) {
    const std::string message = formatted("cannot {}: {}", purpose, describe(error));
    if (is_permanent(error)) throw InputError(message);
    throw std::runtime_error(message);
  }
}

/// Refuses to replace a file that a slip in `hostfilePath` has named.
void write_hostfile(const fs::path& path, const std::string& text) {
  if (fs::exists(path)) {
    const MappedFile existing(path);
    const std::string_view first_line =
        text_of(existing.bytes()).substr(0, text_of(existing.bytes()).find('\n'));
    if (!existing.bytes().empty() && first_line.find(" slots=") == std::string_view::npos) {
      throw InputError(
          formatted("spec.hostfilePath: {} exists and is no hostfile. Choose another path", path.string()));
    }
  }
  fs::create_directories(path.parent_path());
  replace_file(path, text);
}

/// The code runs on the volume, so what it writes by a relative path lasts, and finds the volume's files by
/// theirs.
void enter_code(const Options& options) {
  const fs::path folder = options.output / "code";
  unpack_code(options.code, folder, options.base);
  fs::current_path(folder);
}

fs::path config_map_file(const ConfigSpec& config, const fs::path& folder) {
  std::vector<std::string> keys;
  for (const fs::path& entry : mounted_entries(folder)) keys.push_back(entry.filename());
  if (config.key.empty() && keys.size() == 1) return folder / keys.front();
  if (std::ranges::count(keys, config.key) == 1) return folder / config.key;
  if (keys.empty()) {
    throw InputError(
        formatted("spec.deepspeedConfig.configMap.name: {} is empty, or not in the job's namespace",
                  config.config_map));
  }
  throw InputError(formatted("spec.deepspeedConfig.configMap.key: must be one of the keys of {}: {}",
                             config.config_map, shorten(join(keys, ", "), 200)));
}

Json read_config(const Options& options, const ConfigSpec& config, const Placeholders& values) {
  using Source = ConfigSpec::Source;
  if (config.source == Source::kInline)
    return resolve_config(config, "", "spec.deepspeedConfig.inline", values);
  if (config.source == Source::kVariable) {
    const char* text = std::getenv(kConfigTextVariable);
    return resolve_config(config, text == nullptr ? "" : text, kConfigTextVariable, values);
  }
  fs::path file;
  if (config.source == Source::kConfigMap) {
    file = config_map_file(config, options.config_map);
  } else {
    file = fill_text(config.path, values, "spec.deepspeedConfig.path");
    if (!fs::exists(file))
      file = options.base / file;  // the working folder may be the image's, or the code's
  }
  if (!fs::exists(file))
    throw InputError(formatted("spec.deepspeedConfig.path: {} does not exist", file.string()));
  return resolve_config(config, read_file(file, deepspeed::kLargestConfig), file, values);
}

std::string where_searched(const std::string& name) {
  const char* path = std::getenv("PATH");
  return name.find('/') != std::string::npos
             ? formatted("is no executable file (the working folder is {})", fs::current_path().string())
             : formatted("is not on the PATH ({})", shorten(path == nullptr ? "" : path, 300));
}

void check_programs(const NodeContext& node, const std::vector<std::string>& command) {
  if (const std::string fault = second_launcher_fault(node); !fault.empty())
    throw InputError(formatted("{}: {}", kCommandField, fault));
  if (const std::string& name = command.front(); !find_executable(name)) {
    const bool looks_like_a_script = name.ends_with(".py") || name.find(' ') != std::string::npos;
    throw InputError(
        formatted("{}: {} {}{}", kCommandField, name, where_searched(name),
                  looks_like_a_script ? ". Write it as a list, such as [python, train.py]" : ""));
  }
  const bool is_python = fs::path(command.front()).filename().string().starts_with("python");
  if (is_python && command.size() > 1 && command[1].ends_with(".py") && !fs::exists(command[1])) {
    throw InputError(formatted("{}: there is no {} (the working folder is {})", kCommandField, command[1],
                               fs::current_path().string()));
  }
  const Launcher launcher = node.options.work.launcher;
  if (!uses_shims(launcher)) return;
  if (const std::string name = launcher_command(node, {}, {}).front(); !find_executable(name)) {
    throw InputError(formatted("spec.launcher: is {}, but {} {}. Install it, or use the launcher torch",
                               launcher_name(launcher), name, where_searched(name)));
  }
}

}  // namespace

Placeholders prepare_node(const NodeContext& node) {
  const Options& options = node.options;
  const WorkSpec& work = options.work;
  const fs::path config_file = options.scratch / "deepspeed_config.json";
  const Placeholders values =
      shared_placeholders(work, {options.base, options.output, options.hostfile, config_file});
  try_to("write the hostfile (spec.hostfilePath)",
         [&] { write_hostfile(options.hostfile, hostfile_text(node.assignment.hosts, options.slots)); });
  if (work.is_own_program) {
    try_to("make the output folder (spec.outputDir)", [&] { fs::create_directories(options.output); });
    // A container starts at the root if its image names no working folder.
    if (fs::current_path() == "/") try_to("enter the volume", [&] { fs::current_path(options.base); });
    if (!options.code.empty()) try_to("copy the code (spec.code)", [&] { enter_code(options); });
    try_to("write the callback for transformers", [&] { install_python_modules(options.scratch); });
    check_programs(node, rank_command(work, options.command, values, 0, ""));
  }
  if (work.config) {
    try_to("read spec.deepspeedConfig",
           [&] { replace_file(config_file, to_text(read_config(options, *work.config, values), 2) + "\n"); });
  }
  return values;
}

std::vector<std::string> node_warnings(const WorkSpec& work, const Placeholders& values) {
  std::vector<std::string> warnings;
  for (const auto& [name, input] : work.inputs) {
    std::error_code ignored;
    const Json& value = values.at("inputs." + name);
    if (input.is_path && !fs::exists(value.get<std::string>(), ignored))
      warnings.push_back(formatted("warning: spec.inputs.{}: {} does not exist", name, to_text(value)));
  }
  return warnings;
}

}  // namespace deepscale::agent
