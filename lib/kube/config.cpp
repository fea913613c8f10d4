#include "lib/kube/config.h"

#include <cstdlib>
#include <sstream>

#include "lib/base/error.h"
#include "lib/kube/files.h"
#include "lib/kube/kubeconfig.h"

namespace deepscale::kube {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// A file that cannot be examined counts as present, so that reading it reports the cause.
bool is_absent(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type() == fs::file_type::not_found;
}

std::vector<fs::path> default_kubeconfigs(const ConfigSource& source) {
  std::vector<fs::path> files;
  std::istringstream list(source.kubeconfig_list);
  for (std::string file; std::getline(list, file, ':');) files.emplace_back(file);
  if (files.empty() && !source.home.empty()) files.push_back(fs::path(source.home) / ".kube/config");
  std::erase_if(files, is_absent);
  return files;
}

Config in_cluster_config(const ConfigSource& source) {
  const fs::path& folder = source.service_account_folder;
  const std::string place = "the pod's service account (automountServiceAccountToken must not be false)";
  const bool ipv6 = source.service_host.find(':') != std::string::npos;
  const std::string host = ipv6 ? "[" + source.service_host + "]" : source.service_host;
  Config config{.token_file = folder / "token"};
  config.cluster.server =
      Url::parse("https://" + host + ":" + source.service_port, "KUBERNETES_SERVICE_HOST and _PORT");
  config.credential.token = read_word(config.token_file, place);
  config.cluster.authority_pem = read_file(folder / "ca.crt", place);
  if (!is_absent(folder / "namespace")) config.ns = read_word(folder / "namespace", place);
  return config;
}

}  // namespace

ConfigSource ConfigSource::from_environment() {
  return {.kubeconfig_list = variable("KUBECONFIG"),
          .home = variable("HOME"),
          .service_host = variable("KUBERNETES_SERVICE_HOST"),
          .service_port = variable("KUBERNETES_SERVICE_PORT"),
          .service_account_folder = "/var/run/secrets/kubernetes.io/serviceaccount"};
}

Config load_config(const ConfigSource& source) {
  const std::string context = source.context.value_or("");
  if (const std::string file = source.kubeconfig.value_or(""); !file.empty()) {
    if (auto config = read_kubeconfig({file}, context)) return *config;
    throw InputError(file + ": defines no cluster and no context; check that it is a kubeconfig");
  }
  if (auto config = read_kubeconfig(default_kubeconfigs(source), context)) return *config;
  if (!source.service_host.empty() && !source.service_port.empty()) return in_cluster_config(source);
  const std::string searched =
      source.kubeconfig_list.empty() ? "~/.kube/config" : "$KUBECONFIG (" + source.kubeconfig_list + ")";
  throw InputError("no cluster is defined in " + searched +
                   ", and this is not a pod; set KUBECONFIG to a kubeconfig file");
}

}  // namespace deepscale::kube
