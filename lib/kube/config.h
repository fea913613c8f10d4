#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/kube/url.h"

namespace deepscale::kube {

/// Where the API server is, and how to know it.
struct Cluster {
  Url server;
  std::string authority_pem;    ///< the certificates to trust; empty for the system's
  std::string tls_server_name;  ///< the name to expect in the server's certificate; empty for the host
  bool insecure_skip_tls_verify = false;
  std::optional<Url> proxy;
};

/// What the client shows to the server. Any part may be empty.
struct Credential {
  std::string token;
  std::string certificate_pem;
  std::string key_pem;

  bool operator==(const Credential&) const = default;
};

/// A program that prints a credential. It is never given a terminal.
struct ExecPlugin {
  std::string api_version;
  std::string command;
  std::vector<std::string> args;
  std::map<std::string, std::string> env;  ///< on top of this process's environment
  std::string install_hint;
  bool provide_cluster_info = false;
  Json cluster_extension;  ///< passed on as spec.cluster.config
};

struct Config {
  Cluster cluster;
  Credential credential;
  std::filesystem::path token_file;  ///< if set, supplies the token
  std::optional<ExecPlugin> exec;    ///< if set, supplies the whole credential
  std::string ns = "default";        ///< the context's namespace, or this pod's
};

/// Everything that decides which configuration is loaded. Empty text means unset.
struct ConfigSource {
  std::optional<std::string> kubeconfig;  ///< --kubeconfig
  std::optional<std::string> context;     ///< --context
  std::string kubeconfig_list;            ///< $KUBECONFIG
  std::string home;                       ///< $HOME
  std::string service_host;               ///< $KUBERNETES_SERVICE_HOST
  std::string service_port;               ///< $KUBERNETES_SERVICE_PORT
  std::filesystem::path service_account_folder;

  static ConfigSource from_environment();
};

/// Looks where client-go does: the explicit file, else the files of $KUBECONFIG merged (the first to define
/// a name wins), else ~/.kube/config; and if those hold nothing, the pod's service account. As in
/// client-go, a server reached by plain http:// gets no credentials.
///
/// Throws InputError if there is no configuration, if it is faulty, or if it needs what is not supported:
/// auth-provider, a user name and password, impersonation, an interactive plug-in, a proxy that is not http.
Config load_config(const ConfigSource& source);

}  // namespace deepscale::kube
