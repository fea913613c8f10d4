#include "lib/job/work.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/hjson.h"
#include "lib/deepspeed/overrides.h"

namespace deepscale {
namespace {

constexpr std::array<std::string_view, 5> kLauncherNames = {"torch", "node", "deepspeed", "accelerate",
                                                            "mpi"};
constexpr std::array kProgramFields = {"launcher", "launcherArgs", "resumeFrom", "code"};
// Linux starts no program with a variable of more than 128 KiB.
constexpr size_t kLargestWork = 100'000;
constexpr size_t kLargestCommand = 2 << 20;  // by default Linux starts none that is larger

ConfigSpec parse_config_source(const Fields& spec) {
  using Source = ConfigSpec::Source;
  const Fields fields = spec.object("deepspeedConfig", {"path", "configMap", "inline", "overrides"});
  if (std::ranges::count_if(std::array{"path", "configMap", "inline"},
                            [&](const char* key) { return fields.has(key); }) > 1) {
    spec.fail("deepspeedConfig", "give only one of path, configMap and inline");
  }
  fields.object("overrides");
  ConfigSpec config{.contents = fields.raw("inline"), .overrides = fields.raw("overrides")};
  if (fields.has("path")) {
    config.source = Source::kPath;
    config.path = fields.text("path");
  } else if (fields.has("configMap")) {
    const Fields config_map = fields.object("configMap", {"name", "key"});
    config.source = Source::kConfigMap;
    config.config_map = config_map.text("name");
    config.key = config_map.text("key", "");
  } else if (fields.has("inline")) {
    if (!config.contents.is_string()) fields.object("inline");
    config.source = Source::kInline;
  }
  return config;
}

bool stays_inside(const std::filesystem::path& path) {
  return path.is_relative() && std::ranges::none_of(path, [](const auto& part) { return part == ".."; });
}

ResumeSpec parse_resume(const Fields& spec) {
  const Fields fields = spec.object("resumeFrom", {"glob", "completeWhen", "args"});
  ResumeSpec resume{fields.text("glob"), fields.text("completeWhen", ""), fields.texts("args")};
  if (!stays_inside(resume.glob))
    fields.fail("glob", "must be a pattern inside outputDir, such as checkpoint-*");
  if (!stays_inside(resume.complete_when))
    fields.fail("completeWhen", "must name a file inside a checkpoint, such as trainer_state.json");
  if (resume.arguments.empty())
    fields.fail("args", R"(is required, such as [--resume_from_checkpoint, "{checkpoint}"])");
  return resume;
}

CodeSpec parse_code(const Fields& spec) {
  const Fields fields = spec.object("code", {"configMap", "items"});
  const Json& items = fields.raw("items");
  if (!items.is_null() && !items.is_array()) fields.fail("items", "must be a list of key, path and mode");
  for (size_t index = 0; index < items.size(); ++index) {
    const Fields item(items[index], formatted("spec.code.items[{}]", index));
    item.allow_only({"key", "path", "mode"});
    item.text("key");
    item.integer("mode", 0, 0, 0777);
    if (!stays_inside(item.text("path"))) item.fail("path", "must be relative, and have no ..");
  }
  return {fields.text("configMap"), items};
}

void check_config_source(const Fields& spec, const WorkSpec& work, bool has_variable) {
  if (!work.config) return;
  const bool needs_variable = work.config->source == ConfigSpec::Source::kVariable;
  if (needs_variable && !has_variable) {
    spec.fail("deepspeedConfig", formatted("has no source. Give path, configMap or inline, or {} in the "
                                           "container's env",
                                           kConfigTextVariable));
  }
  if (!needs_variable && has_variable) {
    spec.fail("deepspeedConfig",
              formatted("has a source, and the container's env has {} as another. Remove one of them",
                        kConfigTextVariable));
  }
}

void check_placeholders(const WorkSpec& work, const std::vector<std::string>& command) {
  const Placeholders values = shared_placeholders(work, {});
  rank_command(work, command, values, 0, "checkpoint");
  for (const std::string& argument : work.launcher_arguments)
    fill_text(argument, values, "spec.launcherArgs");
  if (!work.config) return;
  fill_text(work.config->path, values, "spec.deepspeedConfig.path");
  fill_json(work.config->overrides, values, "spec.deepspeedConfig.overrides");
}

}  // namespace

std::string_view launcher_name(Launcher launcher) { return kLauncherNames.at(static_cast<size_t>(launcher)); }

WorkSpec parse_work(const Fields& spec, const std::vector<std::string>& command, bool has_config_variable) {
  Json json = Json::object();
  if (!command.empty()) json["launcher"] = launcher_name(Launcher::kTorch);
  if (has_config_variable) json["deepspeedConfig"] = Json::object();
  for (const char* key : kProgramFields) {
    if (!spec.has(key)) continue;
    if (command.empty())
      spec.fail(key, "is for a program of your own, and has no effect with train. Remove it");
    json[key] = spec.raw(key);
  }
  for (const char* key : {"inputs", "deepspeedConfig"}) {
    if (spec.has(key)) json[key] = spec.raw(key);
  }
  WorkSpec work = restore_work(json);
  if (work.code) work.json["code"].erase("items");  // the kubelet's concern, and perhaps long
  if (to_text(work.json).size() > kLargestWork) {
    spec.fail(
        spec.has("inputs") ? "inputs" : "deepspeedConfig",
        formatted("inputs and deepspeedConfig hold more than {} bytes. Put the bulk in a file, and give "
                  "its path",
                  kLargestWork));
  }
  check_config_source(spec, work, has_config_variable);
  check_placeholders(work, command);
  return work;
}

WorkSpec restore_work(const Json& json) {
  const Fields spec(json, "spec");
  WorkSpec work{.is_own_program = spec.has("launcher"), .json = json};
  const std::string launcher =
      spec.choice("launcher", {kLauncherNames.begin(), kLauncherNames.end()}, "torch");
  work.launcher = static_cast<Launcher>(std::ranges::find(kLauncherNames, launcher) - kLauncherNames.begin());
  work.launcher_arguments = spec.texts("launcherArgs");
  if (!work.launcher_arguments.empty() &&
      (work.launcher == Launcher::kTorch || work.launcher == Launcher::kNode))
    spec.fail("launcherArgs", "needs the launcher deepspeed, accelerate or mpi. Put them in the command");
  work.inputs = parse_inputs(spec);
  if (spec.has("deepspeedConfig")) work.config = parse_config_source(spec);
  if (spec.has("resumeFrom")) work.resume = parse_resume(spec);
  if (spec.has("code")) work.code = parse_code(spec);
  return work;
}

Placeholders shared_placeholders(const WorkSpec& work, const Places& places) {
  Placeholders values = {{"outputDir", places.output}, {"hostfile", places.hostfile}};
  if (work.config) values["deepspeedConfig"] = places.config;
  for (const auto& [name, input] : work.inputs) {
    values["inputs." + name] =
        input.is_path ? Json((std::filesystem::path(places.base) / input.value.get<std::string>()).string())
                      : input.value;
  }
  return values;
}

std::vector<std::string> rank_command(const WorkSpec& work, const std::vector<std::string>& command,
                                      Placeholders values, int local_rank, const std::string& checkpoint) {
  if (work.launcher != Launcher::kNode) values["localRank"] = local_rank;
  std::vector<std::string> filled;
  filled.reserve(command.size());
  size_t size = 0;
  const auto add = [&](const std::string& argument, std::string_view place) {
    size += filled.emplace_back(fill_text(argument, values, place)).size();
    if (size <= kLargestCommand) return;
    throw InputError(
        formatted("{}: the command is larger than {} MiB. Put the bulk in a file, and give its path", place,
                  kLargestCommand >> 20));
  };
  for (const std::string& argument : command) add(argument, "spec.template.spec.containers[0].command");
  if (!work.resume || checkpoint.empty()) return filled;
  values["checkpoint"] = checkpoint;
  for (const std::string& argument : work.resume->arguments) add(argument, "spec.resumeFrom.args");
  return filled;
}

Json resolve_config(const ConfigSpec& config, std::string_view text, const std::string& origin,
                    const Placeholders& values) {
  if (config.contents.is_string()) text = config.contents.get_ref<const std::string&>();
  Json written = config.contents.is_object() ? config.contents : deepspeed::parse_config(text, origin);
  return deepspeed::with_overrides(fill_json(std::move(written), values, origin),
                                   fill_json(config.overrides, values, "spec.deepspeedConfig.overrides"));
}

}  // namespace deepscale
