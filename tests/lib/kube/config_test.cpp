#include "lib/kube/config.h"

#include <gmock/gmock.h>

#include "lib/kube/base64.h"
#include "tests/lib/kube/support/support.h"

namespace deepscale::kube {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string kubeconfig(const std::string& cluster, const std::string& user = "") {
  return "current-context: c\n"
         "contexts: [{name: c, context: {cluster: k, user: u}}]\n"
         "clusters: [{name: k, cluster: {" +
         cluster +
         "}}]\n"
         "users: [{name: u, user: {" +
         user + "}}]\n";
}

class LoadConfig : public testing::Test {
 protected:
  Config load(const std::string& text) const {
    return load_config({.kubeconfig = folder.write("config", text)});
  }

  ConfigSource inside_a_pod() const {
    folder.write("account/token", "pod-token\n");
    folder.write("account/ca.crt", "pod-ca");
    folder.write("account/namespace", "training");
    return {.service_host = "::1", .service_port = "6443", .service_account_folder = folder.path("account")};
  }

  Folder folder;
};

TEST_F(LoadConfig, LooksInTheOrderOfClientGo) {
  ConfigSource source = inside_a_pod();
  source.home = folder.path("home");
  EXPECT_EQ(load_config(source).cluster.server.host, "::1");
  folder.write("home/.kube/config", kubeconfig("server: https://home"));
  EXPECT_EQ(load_config(source).cluster.server.host, "home");
  source.kubeconfig_list = folder.path("listed");
  EXPECT_EQ(load_config(source).cluster.server.host, "::1") << "KUBECONFIG hides the home folder";
  folder.write("listed", kubeconfig("server: https://listed"));
  EXPECT_EQ(load_config(source).cluster.server.host, "listed");
  source.kubeconfig = folder.write("explicit", kubeconfig("server: https://explicit"));
  EXPECT_EQ(load_config(source).cluster.server.host, "explicit");
}

TEST_F(LoadConfig, UsesThePodsServiceAccount) {
  const ConfigSource source = inside_a_pod();
  const Config config = load_config(source);
  EXPECT_EQ(config.cluster.server.text(), "https://[::1]:6443");
  EXPECT_EQ(config.cluster.authority_pem, "pod-ca");
  EXPECT_EQ(config.token_file, folder.path("account/token"));
  EXPECT_EQ(config.ns, "training");
  std::filesystem::remove(config.token_file);
  EXPECT_THAT(complaint_of([&] { load_config(source); }), HasSubstr("automountServiceAccountToken"));
}

TEST_F(LoadConfig, MergesFilesAndResolvesPathsAgainstEach) {
  folder.write("a/ca.crt", "ca of a");
  folder.write("b/token", "token of b\n");
  const std::string first = folder.write("a/config", R"(
clusters: [{name: k, cluster: {server: "https://first", certificate-authority: ca.crt}}]
contexts: [{name: other, context: {cluster: k, namespace: team}}]
users: null)");
  const std::string second =
      folder.write("b/config", kubeconfig("server: https://second", "tokenFile: token"));
  ConfigSource source{.kubeconfig_list = first + "::" + folder.path("absent") + ":" + second};
  const Config config = load_config(source);
  EXPECT_EQ(config.cluster.server.host, "first");
  EXPECT_EQ(config.cluster.authority_pem, "ca of a");
  EXPECT_EQ(config.credential.token, "token of b");
  EXPECT_EQ(config.ns, "default");
  source.context = "other";
  EXPECT_EQ(load_config(source).ns, "team");
}

TEST_F(LoadConfig, ReadsInlineData) {
  const Config config =
      load(kubeconfig("server: https://k, certificate-authority-data: Y2E=, tls-server-name: api, proxy-url: "
                      "http://proxy:3128",
                      "client-certificate-data: Y2Vy dA==, client-key-data: a2V5, token: t"));
  EXPECT_EQ(config.cluster.authority_pem, "ca");
  EXPECT_EQ(config.cluster.tls_server_name, "api");
  EXPECT_EQ(config.cluster.proxy->text(), "http://proxy:3128");
  EXPECT_TRUE(config.credential == Credential({"t", "cert", "key"}));
}

TEST_F(LoadConfig, ReadsAPlugIn) {
  const std::string cluster =
      "server: https://k, extensions: [{name: client.authentication.k8s.io/exec, extension: 5}]";
  const std::string exec =
      "exec: {apiVersion: client.authentication.k8s.io/v1, args: [get], installHint: hint, "
      "env: [{name: A, value: b}], provideClusterInfo: true, interactiveMode: IfAvailable, command: ";
  const ExecPlugin plugin = load(kubeconfig(cluster, exec + "bin/login}")).exec.value();
  EXPECT_EQ(plugin.command, folder.path("bin/login"));
  EXPECT_THAT(plugin.args, ElementsAre("get"));
  EXPECT_EQ(plugin.env.at("A"), "b");
  EXPECT_EQ(plugin.install_hint, "hint");
  EXPECT_TRUE(plugin.provide_cluster_info);
  EXPECT_EQ(to_text(plugin.cluster_extension), "5");
  EXPECT_EQ(load(kubeconfig(cluster, exec + "login}")).exec->command, "login");
  EXPECT_FALSE(load(kubeconfig(cluster, exec + "login}, token: t")).exec);
}

TEST_F(LoadConfig, SendsNoCredentialInTheClear) {
  EXPECT_EQ(load(kubeconfig("server: http://k", "token: t")).credential.token, "");
}

TEST_F(LoadConfig, NamesWhatItRefuses) {
  const std::string server = "server: https://k";
  const std::string exec = "exec: {command: c, apiVersion: client.authentication.k8s.io/";
  const std::pair<std::string, const char*> cases[] = {
      {"", "config: defines no cluster and no context"},
      {"some text", "config: must be a mapping"},
      {"a: [", "config:2:1: "},
      {"clusters: {name: k}", "config: clusters: must be a list"},
      {"users: [{name: u}, {name: u}]", "config: users: 'u' is defined twice"},
      {"contexts: [{name: a}, {name: b}]",
       "current-context is not set; choose one with `kubectl config use-context` (defined: a, b)"},
      {"current-context: x\ncontexts: [{name: a}]", "config: context: 'x' is not defined (defined: a)"},
      {"current-context: a\ncontexts: [{name: a, context: {cluster: k}}]",
       "context 'a': cluster: 'k' is not defined"},
      {kubeconfig(""), "config: cluster 'k': server: is missing"},
      {kubeconfig(server + ", certificate-authority: absent"), "certificate-authority: cannot read"},
      {kubeconfig(server + ", certificate-authority: ."), "Is a directory"},
      {kubeconfig(server + ", certificate-authority-data: DATA+OMITTED!"), "is not base64"},
      {kubeconfig(server + ", certificate-authority: a, certificate-authority-data: Y2E="), "remove one"},
      {kubeconfig(server + ", insecure-skip-tls-verify: true, certificate-authority-data: Y2E="),
       "remove one"},
      {kubeconfig(server + ", insecure-skip-tls-verify: 'true'"), "must be true or false"},
      {kubeconfig(server + ", proxy-url: socks5://p"), "proxy-url: only http:// proxies"},
      {kubeconfig(server, "token: 123"), "user 'u': token: must be text"},
      {kubeconfig(server, "client-key-data: a2V5"), "give both or neither"},
      {kubeconfig(server, "auth-provider: {name: oidc}"), "auth-provider: is not supported"},
      {kubeconfig(server, "username: a, password: b"), "username: basic authentication is not supported"},
      {kubeconfig(server, "as-groups: [a]"), "as-groups: impersonation is not supported"},
      {kubeconfig(server, exec + "v1alpha1}"), "v1alpha1 is not supported"},
      {kubeconfig(server, exec + "v1, interactiveMode: Always}"), "interactiveMode: Always is not supported"},
      {kubeconfig(server, exec + "v1, args: [1]}"), "exec: args: 1 must be text"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(complaint_of([&] { load(text); }), HasSubstr(message));
  EXPECT_THAT(complaint_of([] { load_config({}); }), HasSubstr("this is not a pod; set KUBECONFIG"));
  EXPECT_THAT(complaint_of([&] { load_config({.kubeconfig = folder.path("absent")}); }),
              HasSubstr("No such file"));
}

TEST(Url, IsParsed) {
  const std::pair<const char*, const char*> cases[] = {
      {"https://k", "https://k:443"},
      {"http://k/", "http://k:80"},
      {"https://[::1]", "https://[::1]:443"},
      {"https://[::1]:6443/k8s/c-1/", "https://[::1]:6443/k8s/c-1"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(Url::parse(text, "server").text(), expected);
  for (const char* text :
       {"k:6443", "https://", "https://k:", "https://k:0", "https://k:99999", "https://::1", "https://[::1",
        "https://[::1]80", "https://k?x", "https://a:b@k", "https://k "}) {
    EXPECT_THAT(complaint_of([&] { Url::parse(text, "server"); }), testing::StartsWith("server: ")) << text;
  }
}

}  // namespace
}  // namespace deepscale::kube
