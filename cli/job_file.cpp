#include "cli/job_file.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/format.h"
#include "formats/files/file.h"
#include "yaml/reader.h"

namespace deepscale::cli {
namespace {

constexpr size_t kLargestJobFile = 16 << 20;

Json only_job(std::vector<Json> documents, const std::string& path) {
  if (documents.size() == 1) return documents.front();
  std::erase_if(documents, [](const Json& document) { return text_at(document, "kind") != kJobKind; });
  if (documents.size() != 1) {
    throw InputError(
        formatted("{}: holds {} DeepScaleJobs. Give a file with exactly one", path, documents.size()));
  }
  return documents.front();
}

}  // namespace

void apply_setting(Json& job, const std::string& setting) {
  const auto fail = [&](std::string_view problem) {
    throw InputError(formatted("--set {}: {}", setting, problem));
  };
  const size_t equals = setting.find('=');
  if (equals == std::string::npos) fail("write it as PATH=VALUE, such as spec.nodes=2");
  const std::string_view path = std::string_view(setting).substr(0, equals);

  Json* place = &job;
  for (size_t begin = 0; begin <= path.size();) {
    const size_t end = std::min(path.find_first_of(".[", begin), path.size());
    const std::string_view step = path.substr(begin, end - begin);
    const std::string_view parent = path.substr(0, std::max<size_t>(begin, 1) - 1);
    if (step.empty()) fail("the path has an empty part");
    if (step.ends_with(']')) {
      size_t index = SIZE_MAX;
      const char* last = std::from_chars(step.begin(), step.end(), index).ptr;
      if (!place->is_array() || index >= place->size() || *last != ']')
        fail(formatted("{} has no such item", parent));
      place = &(*place)[index];
    } else {
      if (!place->is_object() && !place->is_null()) fail(formatted("{} has no fields", parent));
      place = &(*place)[std::string(step)];
    }
    begin = end + 1;
  }
  *place = parse_yaml(std::string_view(setting).substr(equals + 1), "--set " + std::string(path));
}

JobSpec load_job(const std::string& path, const std::vector<std::string>& settings) {
  std::string text;
  try {
    text = read_file(path == "-" ? "/dev/stdin" : path, kLargestJobFile);
  } catch (const fs::filesystem_error& error) {
    throw InputError(describe(error) + ". Name a job file");
  }
  Json job = only_job(parse_yaml_documents(text, path), path);
  for (const std::string& setting : settings) apply_setting(job, setting);
  try {
    return parse_job(job);
  } catch (const InputError& error) {
    throw InputError(formatted("{}: {}", path, error.what()));
  }
}

}  // namespace deepscale::cli
