#include "cli/submit/code.h"

#include <algorithm>

#include "cli/remote/terminal.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/output/generation.h"
#include "lib/kube/base64.h"

namespace deepscale::jobs {
namespace {

constexpr const char* kWhereLargeFilesGo =
    "Copy large files to the volume with `deepscale cp`, or build them into the image";

struct CodeFile {
  std::string path;
  int64_t size = 0;
};

bool is_output(const fs::directory_entry& entry) {
  return entry.is_directory() && fs::exists(OutputFolder(entry.path()).bookkeeping());
}

std::vector<CodeFile> code_files(const fs::path& folder) {
  std::vector<CodeFile> files;
  for (fs::recursive_directory_iterator each(folder, fs::directory_options::follow_directory_symlink), end;
       each != end; ++each) {
    const std::string name = each->path().filename();
    // Hidden files are where secrets and histories are, and whoever may view the namespace can read a
    // ConfigMap.
    if (name.starts_with('.') || name == "__pycache__" || is_output(*each)) {
      each.disable_recursion_pending();
    } else if (each->is_regular_file()) {
      files.push_back({each->path().lexically_relative(folder), static_cast<int64_t>(each->file_size())});
    } else if (!each->is_directory()) {
      throw InputError(formatted("--code: {} is neither a file nor a folder, nor a link to one. Remove it",
                                 each->path().string()));
    }
    if (files.size() > kMostCodeFiles)
      throw InputError(formatted("--code {}: holds more than {} files. {}", folder.string(), kMostCodeFiles,
                                 kWhereLargeFilesGo));
  }
  std::ranges::sort(files, {}, &CodeFile::path);
  return files;
}

void check_code_size(const fs::path& folder, std::vector<CodeFile> files) {
  int64_t total = 0;
  for (const CodeFile& file : files) total += file.size;
  if (total <= kMostCodeBytes) return;
  std::ranges::stable_sort(files, std::greater<>(), &CodeFile::size);
  std::vector<std::string> largest;
  for (size_t i = 0; i < std::min<size_t>(files.size(), 3); ++i)
    largest.push_back(formatted("{} ({}B)", files[i].path, amount_text(files[i].size)));
  throw InputError(
      formatted("--code {}: holds {} bytes, and at most {} travel with a job. The largest: {}. {}",
                folder.string(), total, kMostCodeBytes, join(largest, ", "), kWhereLargeFilesGo));
}

}  // namespace

Code pack_code(const fs::path& folder, const std::string& config_map_name) {
  if (!fs::is_directory(folder))
    throw InputError(
        formatted("--code {}: is no folder. Name the one that holds the scripts", folder.string()));
  const std::vector<CodeFile> files = code_files(folder);
  if (files.empty())
    throw InputError(
        formatted("--code {}: holds no files but hidden ones, which are left out", folder.string()));
  check_code_size(folder, files);
  Code code{{{"apiVersion", "v1"},
             {"kind", "ConfigMap"},
             {"metadata", {{"name", config_map_name}}},
             {"immutable", true}},
            {{"configMap", config_map_name}}};
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string& path = files[i].path;
    if (Json::parse(to_text(path)) != path)
      throw InputError(formatted("--code: the name {} is not UTF-8. Rename it", path));
    const std::string key = formatted("f{}", i);
    const bool is_executable =
        (fs::status(folder / path).permissions() & fs::perms::owner_exec) != fs::perms::none;
    code.config_map["binaryData"][key] = kube::to_base64(read_file(folder / path, kMostCodeBytes));
    code.field["items"].push_back({{"key", key}, {"path", path}, {"mode", is_executable ? 0755 : 0644}});
  }
  return code;
}

}  // namespace deepscale::jobs
