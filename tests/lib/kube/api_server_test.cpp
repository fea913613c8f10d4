// The client against a real kube-apiserver.

#include <gmock/gmock.h>

#include <atomic>
#include <future>

#include "lib/kube/client.h"
#include "lib/kube/lease.h"
#include "lib/kube/watch_cache.h"
#include "tests/lib/kube/support/control_plane.h"

namespace deepscale::kube {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const Resource kConfigMaps{"v1", "configmaps"};

Json named(const std::string& name, const Json& labels = Json::object()) {
  return {{"metadata", {{"name", name}, {"labels", labels}}}};
}

Json pod(const std::string& name) {
  Json object = named(name);
  object["spec"] = Json::parse(R"({"nodeName": "n", "containers": [{"name": "c", "image": "i"}]})");
  return object;
}

std::string version_of(const Json& object) { return text_at(object, "metadata.resourceVersion"); }

std::vector<std::string> names_in(const Listing& listing) {
  std::vector<std::string> names;
  names.reserve(listing.items.size());
  for (const Json& item : listing.items) names.push_back(text_at(item, "metadata.name"));
  return names;
}

std::string who_is(Client& client) {
  return text_at(client.create({"authentication.k8s.io/v1", "selfsubjectreviews"}, "", Json::object()),
                 "status.userInfo.username");
}

// The user's name, or why the call failed.
std::string try_login(const Config& config) {
  Client client(config);
  std::string user;
  const ApiError error = error_of([&] { user = who_is(client); });
  return user.empty() ? error.what() : user;
}

class ApiServer : public testing::Test {
 protected:
  static void SetUpTestSuite() { plane = std::make_unique<ControlPlane>(); }
  static void TearDownTestSuite() { plane.reset(); }

  ApiServer() {
    ns = text_at(client.create({"v1", "namespaces"}, "", {{"metadata", {{"generateName", "test-"}}}}),
                 "metadata.name");
  }

  Credential certificate_of(const std::string& user) const {
    return {.certificate_pem = files.read(user + ".crt"), .key_pem = files.read(user + ".key")};
  }

  // Expires every version before the one that this write makes.
  void write_and_compact(const std::string& name) {
    plane->compact(version_of(client.create(kConfigMaps, ns, named(name))));
  }

  static inline std::unique_ptr<ControlPlane> plane;
  const Folder& files = plane->folder();
  Config config = plane->admin_config();
  Client client{config};
  std::string ns;
};

TEST_F(ApiServer, TrustsOnlyTheGivenAuthority) {
  EXPECT_EQ(try_login(config), "admin");
  config.cluster.authority_pem = files.read("other-ca.crt") + files.read("ca.crt");
  EXPECT_EQ(try_login(config), "admin");
  config.cluster.authority_pem = files.read("other-ca.crt");
  EXPECT_THAT(try_login(config), HasSubstr("its certificate is not trusted"));
  config.cluster.authority_pem = "";
  EXPECT_THAT(try_login(config), HasSubstr("its certificate is not trusted"));
  config.cluster.insecure_skip_tls_verify = true;
  EXPECT_EQ(try_login(config), "admin");
}

TEST_F(ApiServer, ChecksTheServersName) {
  config.cluster.tls_server_name = "other.test";
  EXPECT_THAT(try_login(config), HasSubstr("its certificate is not for other.test"));
  config.cluster.tls_server_name = "127.0.0.2";
  EXPECT_THAT(try_login(config), HasSubstr("its certificate is not for 127.0.0.2"));
  config.cluster.tls_server_name = "api.test";
  EXPECT_EQ(try_login(config), "admin");
  // The server keeps a certificate of its own for this name, and shows it only if the name is announced.
  config.cluster.tls_server_name = "apiserver-loopback-client";
  EXPECT_THAT(try_login(config), HasSubstr("its certificate is not trusted"));
}

TEST_F(ApiServer, LogsInWithTheCertificateOfAKubeconfig) {
  const std::string path = files.write("kubeconfig", R"(
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
users: [{name: u, user: {client-certificate: alice.crt, client-key: alice.key}}]
clusters: [{name: c, cluster: {certificate-authority: ca.crt, server: ")" +
                                                         config.cluster.server.text() + "\"}}]");
  EXPECT_EQ(try_login(load_config({.kubeconfig = path})), "alice");
}

TEST_F(ApiServer, RefusesUnusableKeysAtOnce) {
  config.credential = {.certificate_pem = files.read("alice.crt"), .key_pem = files.read("bob.key")};
  EXPECT_THAT(complaint_of([&] { Client{config}; }), HasSubstr("client-key does not belong"));
  config.credential.key_pem = "text";
  EXPECT_THAT(complaint_of([&] { Client{config}; }), HasSubstr("client-key holds no private key"));
  config.credential = {};
  config.cluster.authority_pem = "text";
  EXPECT_THAT(complaint_of([&] { Client{config}; }), HasSubstr("certificate-authority holds no certificate"));
}

TEST_F(ApiServer, ReportsWhoMayNotDoWhat) {
  config.credential.token = "wrong";
  EXPECT_EQ(error_of([&] { Client(config).list(kPods); }).code(), 401);
  config.credential.token = "guest-token";
  const ApiError error = error_of([&] { Client(config).list(kPods); });
  EXPECT_TRUE(error.forbidden());
  EXPECT_THAT(error.what(), HasSubstr(R"(User "guest" cannot list resource "pods")"));
}

TEST_F(ApiServer, ReconnectsWhenThePlugInGivesANewCertificate) {
  const auto issue = [&](const Credential& credential) {
    files.write("answer", to_text({{"apiVersion", "client.authentication.k8s.io/v1"},
                                   {"kind", "ExecCredential"},
                                   {"status",
                                    {{"token", credential.token},
                                     {"clientCertificateData", credential.certificate_pem},
                                     {"clientKeyData", credential.key_pem},
                                     {"expirationTimestamp", "2001-01-01T00:00:00Z"}}}}));
  };
  config.credential = {};
  config.exec = {
      .api_version = "client.authentication.k8s.io/v1", .command = "cat", .args = {files.path("answer")}};
  Client user(config);
  issue(certificate_of("alice"));
  EXPECT_EQ(who_is(user), "alice");
  issue(certificate_of("bob"));
  EXPECT_EQ(who_is(user), "bob");
  issue({.token = "guest-token"});
  EXPECT_EQ(who_is(user), "guest");
  issue({.certificate_pem = "text", .key_pem = "text"});
  EXPECT_THAT(error_of([&] { who_is(user); }).what(), HasSubstr("plug-in's client-certificate holds no"));
}

TEST_F(ApiServer, CreatesReadsChangesAndRemoves) {
  EXPECT_EQ(client.get(kConfigMaps, ns, "a"), std::nullopt);
  Json object = client.create(kConfigMaps, ns, named("a"));
  object["data"] = {{"kept", std::string(900'000, 'x')}, {"dropped", "1"}};
  client.replace(kConfigMaps, ns, object);
  const Json patched = client.merge_patch(kConfigMaps, ns, "a", {{"data", {{"dropped", nullptr}}}});
  EXPECT_EQ(patched["data"].size(), 1);
  EXPECT_TRUE(client.get(kConfigMaps, ns, "a") == std::make_optional(patched));
  client.remove(kConfigMaps, ns, "a");
  EXPECT_EQ(client.get(kConfigMaps, ns, "a"), std::nullopt);
  client.remove(kConfigMaps, ns, "a");
  EXPECT_TRUE(error_of([&] { client.merge_patch(kConfigMaps, ns, "a", Json::object()); }).not_found());
}

TEST_F(ApiServer, ReachesAnOddNameOutsideNamespaces) {
  const Resource roles{"rbac.authorization.k8s.io/v1", "clusterroles"};
  const std::string name = ns + ":a b+c?d#e&\u00e9";
  client.create(roles, "", named(name));
  EXPECT_TRUE(client.get(roles, "", name));
  EXPECT_THAT(names_in(client.list(roles, {.field_selector = "metadata.name=" + name})), ElementsAre(name));
}

TEST_F(ApiServer, TellsConflictFromAlreadyExistsAndInvalid) {
  const Json stale = client.create(kConfigMaps, ns, named("a"));
  const ApiError twice = error_of([&] { client.create(kConfigMaps, ns, named("a")); });
  EXPECT_TRUE(twice.already_exists() && !twice.conflict());
  client.merge_patch(kConfigMaps, ns, "a", {{"data", {{"k", "v"}}}});
  const ApiError late = error_of([&] { client.replace(kConfigMaps, ns, stale); });
  EXPECT_TRUE(late.conflict() && !late.already_exists());
  const ApiError invalid = error_of([&] { client.create(kPods, ns, named("a")); });
  EXPECT_TRUE(invalid.invalid());
  EXPECT_THAT(invalid.what(), HasSubstr("spec.containers: Required value"));
}

TEST_F(ApiServer, RefusesToCreateWithAnUnknownField) {
  Json misspelt = named("a");
  misspelt["dta"] = Json::object();
  EXPECT_THAT(error_of([&] { client.create(kConfigMaps, ns, misspelt); }).what(),
              HasSubstr("unknown field \"dta\""));
}

TEST_F(ApiServer, ReplacesTheStatus) {
  Json object = client.create(kPods, ns, pod("a"));
  object["status"]["phase"] = "Running";
  client.replace_status(kPods, ns, object);
  EXPECT_EQ(text_at(*client.get(kPods, ns, "a"), "status.phase"), "Running");
}

TEST_F(ApiServer, RemovesOnlyTheGivenUidWithTheGivenGrace) {
  const std::string uid = text_at(client.create(kPods, ns, pod("a")), "metadata.uid");
  EXPECT_TRUE(error_of([&] { client.remove(kPods, ns, "a", {.uid = "another"}); }).conflict());
  client.remove(kPods, ns, "a", {.uid = uid, .grace_seconds = 700});
  EXPECT_EQ(integer_at(*client.get(kPods, ns, "a"), "metadata.deletionGracePeriodSeconds"), 700);
  client.remove(kPods, ns, "a", {.uid = uid, .grace_seconds = 0});
  EXPECT_EQ(client.get(kPods, ns, "a"), std::nullopt);

  client.create(kConfigMaps, ns, named("owner"));
  client.remove(kConfigMaps, ns, "owner", {.propagation = Propagation::kForeground});
  EXPECT_EQ(to_text(at_path(*client.get(kConfigMaps, ns, "owner"), "metadata.finalizers")),
            R"(["foregroundDeletion"])");
}

TEST_F(ApiServer, ListsInPagesWithSelectors) {
  for (const char* name : {"a", "b", "c", "d", "e"})
    client.create(kConfigMaps, ns, named(name, {{ns, name}}));
  EXPECT_THAT(names_in(client.list(kConfigMaps, {.ns = ns}, {.page_size = 2})),
              ElementsAre("a", "b", "c", "d", "e"));
  const Selection everywhere{.label_selector = ns + " in (a, c, e)", .field_selector = "metadata.name!=c"};
  EXPECT_THAT(names_in(client.list(kConfigMaps, everywhere, {.page_size = 1})), ElementsAre("a", "e"));
  EXPECT_THAT(client.list(kPods, {.ns = ns}).items, IsEmpty());
}

TEST_F(ApiServer, ListsAgainWhenThePagesExpire) {
  for (const char* name : {"b", "c"}) client.create(kConfigMaps, ns, named(name));
  bool expired = false;
  const auto expire_once = [&](Json item) {
    if (!std::exchange(expired, true)) write_and_compact("a");
    return item;
  };
  EXPECT_THAT(names_in(client.list(kConfigMaps, {.ns = ns}, {.trim = expire_once, .page_size = 1})),
              ElementsAre("a", "b", "c"));
}

TEST_F(ApiServer, ServesManyThreads) {
  std::vector<std::future<void>> writers;
  writers.reserve(12);
  for (int writer = 0; writer < 12; ++writer) {
    writers.push_back(std::async(std::launch::async, [this, writer] {
      for (int i = 0; i < 5; ++i) client.create(kConfigMaps, ns, named(std::to_string(writer * 5 + i)));
    }));
  }
  for (auto& writer : writers) writer.get();
  EXPECT_EQ(client.list(kConfigMaps, {.ns = ns}).items.size(), 60);
}

TEST_F(ApiServer, EndsAWatchCleanlyWhenAsked) {
  const std::string version = client.list(kConfigMaps, {.ns = ns}).resource_version;
  EXPECT_NO_THROW(client.watch(kConfigMaps, {.ns = ns}, {version, 1s, 60s}, [](const WatchEvent&) {}));
}

TEST_F(ApiServer, CacheFollowsTheSelectedObjects) {
  client.create(kConfigMaps, ns, named("a", {{"app", "x"}}));
  Observer observer;
  const WatchCache cache(client,
                         observer.attach({.resource = kConfigMaps, .ns = ns, .label_selector = "app=x"}));
  ASSERT_TRUE(eventually([&] { return cache.synced(); }));
  client.create(kConfigMaps, ns, named("unrelated"));
  client.create(kConfigMaps, ns, named("b", {{"app", "x"}}));
  client.merge_patch(kConfigMaps, ns, "b", {{"data", {{"k", "v"}}}});
  client.merge_patch(kConfigMaps, ns, "a", named("a", {{"app", "y"}}));
  EXPECT_THAT(observer.await_changes(4), ElementsAre("+a", "+b", "~b", "-a"));
  ASSERT_EQ(cache.snapshot().size(), 1);
  EXPECT_EQ(text_at(*cache.get(ns, "b"), "data.k"), "v");
  EXPECT_THAT(observer.errors(), IsEmpty());
}

TEST_F(ApiServer, CacheListsAgainAfterCompaction) {
  for (const char* name : {"kept", "vanishing"}) client.create(kConfigMaps, ns, named(name));
  Observer observer;
  WatchCache::Options options = observer.attach({.resource = kConfigMaps, .ns = ns});
  std::atomic<int> times_kept_was_listed = 0;
  // Runs between the list and the first watch, whose version it expires.
  options.trim = [&](Json object) {
    if (text_at(object, "metadata.name") == "kept" && ++times_kept_was_listed == 1) {
      client.remove(kConfigMaps, ns, "vanishing");
      client.create(kConfigMaps, ns, named("new-1"));
      write_and_compact("new-2");
    }
    return object;
  };
  const WatchCache cache(client, options);
  EXPECT_THAT(observer.await_changes(5),
              ElementsAre("+kept", "+vanishing", "-vanishing", "+new-1", "+new-2"));
  EXPECT_EQ(times_kept_was_listed, 2);
  EXPECT_THAT(observer.errors(), IsEmpty());
}

TEST_F(ApiServer, OneHoldsTheLeaseAndHandsItOn) {
  std::optional<Lease> first(std::in_place, config, Lease::Options{ns, "lease", "first", 600s});
  ASSERT_TRUE(eventually([&] { return first->term() == 1; }));
  const Lease second(config, {ns, "lease", "second", 4s});
  ASSERT_TRUE(eventually([&] { return second.is_known(); }));
  EXPECT_EQ(second.term(), 0);
  first.reset();
  EXPECT_TRUE(eventually([&] { return second.term() != 0; }));
}

TEST_F(ApiServer, ALeaseRunsOutByTheLocalClockWhateverTimeItShows) {
  const Resource leases{"coordination.k8s.io/v1", "leases"};
  const auto held_by_other = [](int seconds, const char* renewed) {
    Json lease = named("lease");
    lease["spec"] = {{"holderIdentity", "other"}, {"leaseDurationSeconds", seconds}, {"renewTime", renewed}};
    return lease;
  };
  client.create(leases, ns, held_by_other(1, "2999-01-01T00:00:00.000000Z"));
  const Lease lease(config, {ns, "lease", "me", 3s});
  ASSERT_TRUE(eventually([&] { return lease.term() != 0; }));

  client.merge_patch(leases, ns, "lease", held_by_other(600, "2000-01-01T00:00:00.000000Z"));
  EXPECT_TRUE(eventually([&] { return lease.term() == 0; }));
  EXPECT_EQ(text_at(client.get(leases, ns, "lease").value(), "spec.holderIdentity"), "other");
}

}  // namespace
}  // namespace deepscale::kube
