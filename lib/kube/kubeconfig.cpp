#include "lib/kube/kubeconfig.h"

#include <map>
#include <utility>

#include "lib/base/error.h"
#include "lib/formats/yaml/reader.h"
#include "lib/kube/base64.h"
#include "lib/kube/files.h"

namespace deepscale::kube {
namespace {

namespace fs = std::filesystem;

// A mapping in a kubeconfig. It knows where it came from, for messages and for relative paths.
class Section {
 public:
  Section(Json fields, std::string place, fs::path folder)
      : fields_(std::move(fields)), place_(std::move(place)), folder_(std::move(folder)) {
    if (!fields_.is_object() && !fields_.is_null()) throw InputError(place_ + ": must be a mapping");
  }

  std::string place(const std::string& key) const { return place_ + ": " + key; }
  InputError fault(const std::string& key, const std::string& cause) const {
    return InputError(place(key) + ": " + cause);
  }

  const Json& value(const std::string& key) const { return at_path(fields_, key); }
  bool has(const std::string& key) const {
    return value(key).is_string() ? !text(key).empty() : !value(key).empty();
  }

  std::string text(const std::string& key) const {
    if (!value(key).is_string() && !value(key).is_null()) throw fault(key, "must be text; put it in quotes");
    return text_at(fields_, key);
  }

  std::string required_text(const std::string& key) const {
    if (!has(key)) throw fault(key, "is missing");
    return text(key);
  }

  bool flag(const std::string& key) const {
    if (!value(key).is_boolean() && !value(key).is_null()) throw fault(key, "must be true or false");
    return flag_at(fields_, key);
  }

  const Json& list(const std::string& key) const {
    if (!value(key).is_array() && !value(key).is_null()) throw fault(key, "must be a list");
    return value(key);
  }

  fs::path path(const std::string& key) const { return has(key) ? folder_ / text(key) : fs::path(); }

  // The content of the file named by `key`, or given in base64 by `key`-data.
  std::string content(const std::string& key) const {
    const std::string data_key = key + "-data";
    if (has(key) && has(data_key)) throw fault(key, "is set along with " + data_key + "; remove one");
    if (has(key)) return read_file(path(key), place(key));
    const std::optional<std::string> bytes = from_base64(text(data_key));
    if (!bytes) throw fault(data_key, "is not base64; encode the whole PEM file with `base64 -w0`");
    return *bytes;
  }

  Section section(const std::string& key) const { return {value(key), place(key), folder_}; }

  std::vector<Section> sections(const std::string& key) const {
    std::vector<Section> items;
    for (const Json& item : list(key)) {
      items.emplace_back(item, place(key) + "[" + std::to_string(items.size()) + "]", folder_);
    }
    return items;
  }

  // The entries of a list such as `users: [{name: N, user: {...}}]`, where `kind` is "user".
  std::map<std::string, Section> named(const std::string& kind) const {
    std::map<std::string, Section> entries;
    for (const Section& item : sections(kind + "s")) {
      const std::string name = item.text("name");
      if (!entries.try_emplace(name, item.value(kind), place(kind + " '" + name + "'"), folder_).second) {
        throw fault(kind + "s", "'" + name + "' is defined twice; remove or rename one");
      }
    }
    return entries;
  }

 private:
  Json fields_;
  std::string place_;
  fs::path folder_;
};

using Entries = std::map<std::string, Section>;

std::string names_in(const Entries& entries) {
  std::string names;
  for (const auto& [name, entry] : entries) names += (names.empty() ? "" : ", ") + name;
  return names.empty() ? "none" : names;
}

Section find_entry(const Entries& entries, const std::string& name, const std::string& place) {
  const auto entry = entries.find(name);
  if (entry != entries.end()) return entry->second;
  throw InputError(place + ": '" + name + "' is not defined (defined: " + names_in(entries) + ")");
}

Cluster read_cluster(const Section& entry) {
  Cluster cluster{.server = Url::parse(entry.required_text("server"), entry.place("server")),
                  .authority_pem = entry.content("certificate-authority"),
                  .tls_server_name = entry.text("tls-server-name"),
                  .insecure_skip_tls_verify = entry.flag("insecure-skip-tls-verify")};
  if (cluster.insecure_skip_tls_verify && !cluster.authority_pem.empty()) {
    throw entry.fault("insecure-skip-tls-verify", "is set along with a certificate authority; remove one");
  }
  if (entry.has("proxy-url")) {
    if (!entry.text("proxy-url").starts_with("http://")) {
      throw entry.fault("proxy-url", "only http:// proxies are supported");
    }
    cluster.proxy = Url::parse(entry.text("proxy-url"), entry.place("proxy-url"));
  }
  return cluster;
}

ExecPlugin read_exec(const Section& exec, const Section& cluster) {
  const std::string group = "client.authentication.k8s.io";
  ExecPlugin plugin{.api_version = exec.required_text("apiVersion"),
                    .command = exec.required_text("command"),
                    .install_hint = exec.text("installHint"),
                    .provide_cluster_info = exec.flag("provideClusterInfo")};
  if (plugin.api_version != group + "/v1" && plugin.api_version != group + "/v1beta1") {
    throw exec.fault("apiVersion", plugin.api_version + " is not supported; use " + group + "/v1 or v1beta1");
  }
  if (exec.text("interactiveMode") == "Always") {
    throw exec.fault("interactiveMode",
                     "Always is not supported, since plug-ins get no terminal; use IfAvailable");
  }
  if (plugin.command.find('/') != std::string::npos) plugin.command = exec.path("command");
  for (const Json& arg : exec.list("args")) {
    if (!arg.is_string()) throw exec.fault("args", to_text(arg) + " must be text; put it in quotes");
    plugin.args.push_back(arg.get<std::string>());
  }
  for (const Section& variable : exec.sections("env")) {
    plugin.env[variable.required_text("name")] = variable.text("value");
  }
  for (const Section& extension : cluster.sections("extensions")) {
    if (extension.text("name") == group + "/exec") plugin.cluster_extension = extension.value("extension");
  }
  return plugin;
}

void refuse_unsupported(const Section& user) {
  constexpr auto kBasic = "basic authentication is not supported; use a token or a client certificate";
  constexpr auto kImpersonation = "impersonation is not supported; use that user's own credentials";
  constexpr std::pair<const char*, const char*> kUnsupported[] = {
      {"auth-provider", "is not supported; use the provider's exec plug-in"},
      {"username", kBasic},
      {"password", kBasic},
      {"as", kImpersonation},
      {"as-uid", kImpersonation},
      {"as-groups", kImpersonation},
      {"as-user-extra", kImpersonation}};
  for (const auto& [key, cause] : kUnsupported) {
    if (user.has(key)) throw user.fault(key, cause);
  }
}

void read_user(const Section& user, const Section& cluster, Config& config) {
  refuse_unsupported(user);
  config.credential = {.token = user.text("token"),
                       .certificate_pem = user.content("client-certificate"),
                       .key_pem = user.content("client-key")};
  if (config.credential.certificate_pem.empty() != config.credential.key_pem.empty()) {
    throw user.fault("client-certificate", "must come with client-key; give both or neither");
  }
  config.token_file = user.path("tokenFile");
  if (user.has("tokenFile")) config.credential.token = read_word(config.token_file, user.place("tokenFile"));
  // As in client-go, a credential that is written down spares the plug-in.
  if (user.has("exec") && config.credential == Credential()) {
    config.exec = read_exec(user.section("exec"), cluster);
  }
}

}  // namespace

std::optional<Config> read_kubeconfig(const std::vector<fs::path>& files, const std::string& context) {
  Entries clusters;
  Entries users;
  Entries contexts;
  std::string chosen = context;
  std::string place;
  for (const fs::path& path : files) {
    const Section file(parse_yaml(read_file(path, "kubeconfig"), path), path,
                       fs::absolute(path).parent_path());
    clusters.merge(file.named("cluster"));
    users.merge(file.named("user"));
    contexts.merge(file.named("context"));
    if (chosen.empty()) chosen = file.text("current-context");
    place += (place.empty() ? "" : ", ") + path.string();
  }
  if (chosen.empty() && clusters.empty() && contexts.empty()) return std::nullopt;
  if (chosen.empty()) {
    throw InputError(place +
                     ": current-context is not set; choose one with `kubectl config use-context` (defined: " +
                     names_in(contexts) + ")");
  }
  const Section entry = find_entry(contexts, chosen, (place.empty() ? "no kubeconfig" : place) + ": context");
  const Section cluster = find_entry(clusters, entry.required_text("cluster"), entry.place("cluster"));
  Config config{.cluster = read_cluster(cluster)};
  if (entry.has("namespace")) config.ns = entry.text("namespace");
  if (entry.has("user") && config.cluster.server.tls) {
    read_user(find_entry(users, entry.text("user"), entry.place("user")), cluster, config);
  }
  return config;
}

}  // namespace deepscale::kube
