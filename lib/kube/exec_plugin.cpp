#include "lib/kube/exec_plugin.h"

#include <algorithm>
#include <system_error>

#include "lib/kube/api_error.h"
#include "lib/kube/base64.h"
#include "lib/process/run_program.h"

namespace deepscale::kube {
namespace {

ApiError plugin_error(const ExecPlugin& plugin, const std::string& cause) {
  return {0, "", "the credential plug-in " + plugin.command + " " + cause};
}

Json describe_cluster(const ExecPlugin& plugin, const Cluster& cluster) {
  Json info = {{"server", cluster.server.text()}};
  if (!cluster.authority_pem.empty()) info["certificate-authority-data"] = to_base64(cluster.authority_pem);
  if (!cluster.tls_server_name.empty()) info["tls-server-name"] = cluster.tls_server_name;
  if (cluster.insecure_skip_tls_verify) info["insecure-skip-tls-verify"] = true;
  if (cluster.proxy) info["proxy-url"] = cluster.proxy->text();
  if (!plugin.cluster_extension.is_null()) info["config"] = plugin.cluster_extension;
  return info;
}

std::string exec_info(const ExecPlugin& plugin, const Cluster& cluster) {
  Json info = {{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}};
  info["spec"]["interactive"] = false;
  if (plugin.provide_cluster_info) info["spec"]["cluster"] = describe_cluster(plugin, cluster);
  return to_text(info);
}

std::string last_words(std::string text) {
  constexpr size_t kMaxLength = 500;
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return text.empty() ? "" : ": " + text.substr(text.size() - std::min(text.size(), kMaxLength));
}

IssuedCredential read_answer(const ExecPlugin& plugin, const std::string& output) {
  const Json answer = Json::parse(output, nullptr, /*allow_exceptions=*/false);
  if (text_at(answer, "kind") != "ExecCredential")
    throw plugin_error(plugin, "printed no ExecCredential in JSON");
  if (const std::string version = text_at(answer, "apiVersion"); version != plugin.api_version) {
    throw plugin_error(plugin, "answered in apiVersion '" + version + "', but the kubeconfig says '" +
                                   plugin.api_version + "'; make them agree");
  }
  IssuedCredential issued{.credential = {.token = text_at(answer, "status.token"),
                                         .certificate_pem = text_at(answer, "status.clientCertificateData"),
                                         .key_pem = text_at(answer, "status.clientKeyData")}};
  if (issued.credential == Credential()) throw plugin_error(plugin, "gave neither a token nor a certificate");
  if (issued.credential.certificate_pem.empty() != issued.credential.key_pem.empty()) {
    throw plugin_error(plugin, "gave only one of clientCertificateData and clientKeyData");
  }
  if (!at_path(answer, "status.expirationTimestamp").is_null()) {
    issued.expiry = parse_time(text_at(answer, "status.expirationTimestamp"));
    if (!issued.expiry)
      throw plugin_error(plugin, "gave an expirationTimestamp that is not an RFC 3339 time");
  }
  return issued;
}

}  // namespace

IssuedCredential run_exec_plugin(const ExecPlugin& plugin, const Cluster& cluster,
                                 std::chrono::milliseconds timeout, const std::stop_token& stop) {
  std::vector<std::string> command = plugin.args;
  command.insert(command.begin(), plugin.command);
  std::map<std::string, std::string> env = plugin.env;
  env["KUBERNETES_EXEC_INFO"] = exec_info(plugin, cluster);
  ProgramResult result;
  try {
    result = run_program(command, env, timeout, stop);
  } catch (const std::system_error& error) {
    throw plugin_error(plugin,
                       "cannot be started: " + error.code().message() + last_words(plugin.install_hint));
  }
  if (!result.failure.empty()) throw plugin_error(plugin, result.failure + last_words(result.error_output));
  return read_answer(plugin, result.output);
}

}  // namespace deepscale::kube
