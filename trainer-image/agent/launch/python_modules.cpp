#include "trainer-image/agent/launch/python_modules.h"

#include <cstdlib>

#include "lib/base/format.h"

namespace deepscale::agent {
namespace {

constexpr const char* kPythonFolder = "deepscale-python";
constexpr const char* kSiteCustomizeSource =
#include "sitecustomize_source.inc"
    ;
constexpr const char* kCallbackSource =
#include "deepscale_callback_source.inc"
    ;

/// As the rank would have it.
std::string inherited_value(const Variables& variables, const char* name) {
  if (const auto found = variables.find(name); found != variables.end()) return found->second;
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

void install_python_modules(const fs::path& scratch) {
  const fs::path folder = scratch / kPythonFolder;
  fs::create_directories(folder);
  replace_file(folder / "deepscale_callback.py", kCallbackSource);
  replace_file(folder / "sitecustomize.py", kSiteCustomizeSource);
}

void offer_python_modules(Variables& variables, const fs::path& scratch) {
  const std::string folder = (scratch / kPythonFolder).lexically_normal();
  variables["DEEPSCALE_PYTHONPATH"] = folder;
  if (inherited_value(variables, "DEEPSCALE_CALLBACK") == "off" || folder.find(':') != std::string::npos)
    return;
  // An empty entry would mean the working folder.
  const std::string users = inherited_value(variables, "PYTHONPATH");
  variables["PYTHONPATH"] = users.empty() ? folder : folder + ":" + users;
}

bool has_outlasted_sigterm(pid_t process, const fs::path& scratch) {
  std::error_code ignored;
  return fs::remove(scratch / kPythonFolder / formatted("outlasted-{}", process), ignored);
}

}  // namespace deepscale::agent
