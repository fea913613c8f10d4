// Requests and credentials, against a server that misbehaves on cue.

#include "lib/kube/client.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <future>

#include "lib/kube/managed_fields.h"
#include "lib/kube/retry.h"
#include "tests/lib/kube/support/scripted_server.h"
#include "tests/lib/kube/support/support.h"

namespace deepscale::kube {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const Json kPod = {{"metadata", {{"name", "a"}}}};
const Reply kOk = answer(200, "{}");
const Reply kUnauthorized = status_answer(401, "Unauthorized");

Reply page(const std::string& name, const std::string& token) {
  return answer(200, R"({"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": ")" + name +
                         R"("}}], "metadata": {"resourceVersion": "7", "continue": ")" + token + "\"}}");
}

std::vector<std::string> lines_seen(const ScriptedServer& server) {
  std::vector<std::string> lines;
  for (const SeenRequest& request : server.requests()) lines.push_back(request.line);
  return lines;
}

std::vector<std::string> tokens_seen(const ScriptedServer& server) {
  std::vector<std::string> tokens;
  for (const SeenRequest& request : server.requests()) {
    tokens.push_back(request.header("Authorization").substr(std::string("Bearer ").size()));
  }
  return tokens;
}

void read_pod(Client& client) { client.get(kPods, "ns", "a"); }

TEST(ManagedFields, AreCutWithoutTouchingAnyText) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"a":1,"managedFields":[{"k:[\"]\\":[[]]}],"b":[2]})", R"({"a":1,"b":[2]})"},
      {R"([{"a":1,"managedFields":[]},{"a":2,"managedFields":[{}]}])", R"([{"a":1},{"a":2}])"},
      {R"({"a":"{\"b\":1,\"managedFields\":[]}"})", nullptr},
      {R"({"a":1,"managedFields":[{"cut short)", nullptr}};
  for (const auto& [json, kept] : cases)
    EXPECT_EQ(without_managed_fields(json), kept == nullptr ? json : kept);
}

TEST(Retry, Decisions) {
  const Request read;
  const Request write{.method = "POST"};
  const Request watch{.stream = Stream{}};
  const Response broke{.connection_broke = true};
  const struct {
    const char* name;
    Request request;
    Response response;
    int retries;
    int64_t delay_ms;  // -1 for no repeat
  } cases[] = {
      {"overload", write, {.code = 429, .retry_after = 2s}, 0, 2000},
      {"unavailable", read, {.code = 503, .retry_after = 1s}, 9, 1000},
      {"too many repeats", read, {.code = 429, .retry_after = 1s}, 10, -1},
      {"too long a wait", read, {.code = 429, .retry_after = 31s}, 0, -1},
      {"no Retry-After", read, {.code = 500}, 0, -1},
      {"the caller's fault", read, {.code = 409, .retry_after = 1s}, 0, -1},
      {"broken read", read, broke, 0, 0},
      {"read broken again and again", read, broke, 3, -1},
      {"broken write", write, broke, 0, -1},
      {"broken watch", watch, broke, 0, -1},
      {"timeout", read, {}, 0, -1},
  };
  for (const auto& each : cases) {
    EXPECT_EQ(retry_delay(each.request, each.response, each.retries, 30s).value_or(-1ms).count(),
              each.delay_ms)
        << each.name;
  }
}

TEST(Client, BuildsPathsAndKeepsItsConnection) {
  const ScriptedServer server({kOk, kOk, kOk});
  Config config = server.config();
  config.cluster.server.path_prefix = "/clusters/c1";
  Client client(config);
  client.get({"v1", "nodes"}, "", "a b?");
  client.replace_status({"deepscale.io/v1alpha1", "deepscalejobs"}, "ns", kPod);
  client.merge_patch(kPods, "ns", "a", kPod);
  EXPECT_THAT(lines_seen(server),
              ElementsAre("GET /clusters/c1/api/v1/nodes/a%20b%3F",
                          "PUT /clusters/c1/apis/deepscale.io/v1alpha1/namespaces/ns/deepscalejobs/a/status",
                          "PATCH /clusters/c1/api/v1/namespaces/ns/pods/a"));
  EXPECT_EQ(server.requests()[2].connection, 0);
}

TEST(Client, RefusesANameThatWouldReachTheCollection) {
  const ScriptedServer server({});
  Client client(server.config());
  for (const char* name : {"", ".", "..", "a/b"}) {
    EXPECT_THAT(complaint_of([&] { client.remove(kPods, "ns", name); }), HasSubstr("cannot be a name"));
  }
}

TEST(Client, WaitsAsAPlainText429Asks) {
  const ScriptedServer server({answer(429, "Too many requests.\n", "Retry-After: 1"), kOk});
  const auto start = std::chrono::steady_clock::now();
  Client(server.config()).create(kPods, "ns", kPod);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 1s);
  EXPECT_EQ(server.requests().at(1).body, to_text(kPod));
}

TEST(Client, ReportsAnswersThatAreNoStatus) {
  const ScriptedServer server({answer(429, "Too many requests.\n", "Retry-After: 3600"),
                               answer(404, "404 page not found"), answer(200, "<html>"), kOk});
  Client client(server.config());
  const ApiError overload = error_of([&] { read_pod(client); });
  EXPECT_EQ(overload.code(), 429);
  EXPECT_STREQ(overload.what(), "HTTP 429: Too many requests.");
  EXPECT_EQ(error_of([&] { read_pod(client); }).code(), 404) << "a wrong path is not an absent object";
  EXPECT_THAT(error_of([&] { read_pod(client); }).what(), HasSubstr("other than a JSON object: <html>"));
  EXPECT_THAT(error_of([&] { client.list(kPods); }).what(), HasSubstr("other than a list"));
}

TEST(Client, RepeatsOnlyReadsAfterABrokenConnection) {
  const Reply cut_short{"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}", Reply::Then::kClose};
  const ScriptedServer server({hang_up(), cut_short, kOk, hang_up(), cut_short, hang_up(), hang_up()});
  Client client(server.config());
  read_pod(client);
  EXPECT_EQ(error_of([&] { client.create(kPods, "ns", kPod); }).code(), 0);
  EXPECT_EQ(error_of([&] { client.replace(kPods, "ns", kPod); }).code(), 0);
  EXPECT_EQ(error_of([&] { client.merge_patch(kPods, "ns", "a", kPod); }).code(), 0);
  EXPECT_EQ(error_of([&] { client.remove(kPods, "ns", "a"); }).code(), 0);
  EXPECT_EQ(server.requests().size(), 7);
}

TEST(Client, GivesUpOnASilentServer) {
  const ScriptedServer server({silence()});
  Client client(server.config(), {.request_timeout = 100ms});
  const ApiError error = error_of([&] { read_pod(client); });
  EXPECT_EQ(error.code(), 0);
  EXPECT_THAT(error.what(), HasSubstr("timed out after 100 ms"));
}

TEST(Client, SurvivesWritingToAClosedSocket) {
  std::signal(SIGPIPE, SIG_DFL);
  const Listener listener;
  Client client({.cluster = {.server = {.tls = false, .host = "127.0.0.1", .port = listener.port}}});
  // A write raises SIGPIPE if it follows the peer's orderly close and then its reset.
  const std::jthread peer([&] {
    const Descriptor connection(accept(listener.socket.get(), nullptr, nullptr));
    shutdown(connection.get(), SHUT_WR);
    std::array<char, 4096> start{};
    recv(connection.get(), start.data(), start.size(), MSG_WAITALL);
  });
  EXPECT_EQ(error_of([&] { client.create(kPods, "ns", {{"data", std::string(16 << 20, 'x')}}); }).code(), 0);
}

TEST(Client, GoesThroughAProxy) {
  const ScriptedServer proxy({kOk, answer(403, "")});
  Config config{
      .cluster = {.server = {.tls = false, .host = "::1", .port = 1}, .proxy = proxy.config().cluster.server},
      .credential = {.token = "secret"}};
  Client(config).get(kPods, "ns", "a");
  config.cluster.server.tls = true;
  EXPECT_EQ(error_of([&] { Client(config).get(kPods, "ns", "a"); }).code(), 0);
  EXPECT_THAT(lines_seen(proxy),
              ElementsAre("GET http://[::1]:1/api/v1/namespaces/ns/pods/a", "CONNECT [::1]:1"));
  EXPECT_THAT(proxy.requests().at(1).head, Not(HasSubstr("secret")));
}

TEST(Client, RunsACommandWhoseOutputComesWithTheHead) {
  const Reply switched = {
      "HTTP/1.1 101 Switching Protocols\r\n\r\n"
      "\x82\x03\x01hi"
      "\x82\x15\x03{\"status\":\"Success\"}"};
  const ScriptedServer proxy({status_answer(403, "Forbidden"), switched});
  Client client({.cluster = {.server = {.tls = false, .host = "::1", .port = 1},
                             .proxy = proxy.config().cluster.server}});
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const auto run = [&] { client.exec({"ns", "a", "c"}, {"echo"}, theirs.get(), {}); };
  EXPECT_THAT(error_of(run).what(), HasSubstr("it is Forbidden"));
  run();
  std::string output(2, ' ');
  recv(ours.get(), output.data(), output.size(), MSG_DONTWAIT);
  EXPECT_EQ(output, "hi");
  EXPECT_THAT(lines_seen(proxy).at(1), HasSubstr("GET http://[::1]:1/api/v1/namespaces/ns/pods/a/exec?"));
}

TEST(Client, DiscardsThePagesOfAnExpiredList) {
  const ScriptedServer server(
      {page("stale", "t1"), status_answer(410, "Expired"), page("a", "t2"), page("b", "")});
  const auto summarise = [](const Json& item) {
    return text_at(item, "kind") + " " + text_at(item, "metadata.name");
  };
  const Listing listing = Client(server.config()).list(kPods, {}, {.trim = summarise, .page_size = 1});
  EXPECT_EQ(to_text(listing.items), R"(["Pod a","Pod b"])");
  EXPECT_EQ(listing.resource_version, "7");
  EXPECT_THAT(lines_seen(server),
              ElementsAre("GET /api/v1/pods?limit=1", "GET /api/v1/pods?limit=1&continue=t1",
                          "GET /api/v1/pods?limit=1", "GET /api/v1/pods?limit=1&continue=t2"));
}

TEST(TokenFile, IsReadAgainOnceOld) {
  const Folder folder;
  const ScriptedServer server({kOk, kOk, kOk});
  Config config = server.config();
  config.token_file = folder.write("token", "first\n");
  Client client(config, {.token_file_max_age = 0ms});
  read_pod(client);
  folder.write("token", "second\n");
  read_pod(client);
  std::filesystem::remove(config.token_file);
  read_pod(client);
  EXPECT_THAT(tokens_seen(server), ElementsAre("first", "second", "second"));
}

TEST(TokenFile, IsReadAgainAfterA401) {
  const Folder folder;
  const ScriptedServer server({kOk, kUnauthorized, kOk, kUnauthorized});
  Config config = server.config();
  config.token_file = folder.write("token", "first");
  Client client(config, {.token_file_max_age = 1h});
  read_pod(client);
  folder.write("token", "second");
  client.create(kPods, "ns", kPod);
  EXPECT_EQ(error_of([&] { read_pod(client); }).code(), 401);
  EXPECT_THAT(tokens_seen(server), ElementsAre("first", "first", "second", "second"));
}

class PlugIn : public testing::Test {
 protected:
  static std::string printing(const std::string& status, const std::string& version = "v1") {
    return "cat <<END\n"
           R"({"apiVersion": "client.authentication.k8s.io/)" +
           version + R"(", "kind": "ExecCredential", "status": )" + status + "}\nEND";
  }

  // Its token is the number of times that it has run.
  static std::string counting(const std::string& expiry) {
    return "echo >>runs\n" +
           printing(R"x({"token": "$(wc -l <runs)", "expirationTimestamp": )x" + expiry + "}");
  }

  Config config_for(const ScriptedServer& server, const std::string& script) const {
    Config config = server.config();
    config.exec = {.api_version = "client.authentication.k8s.io/v1",
                   .command = folder.write_script("plug-in", script)};
    return config;
  }

  Folder folder;
};

TEST_F(PlugIn, GetsItsArgumentsEnvironmentAndClusterInfo) {
  const ScriptedServer server({kOk});
  Config config = config_for(server, "printf %s \"$KUBERNETES_EXEC_INFO\" >info\n" +
                                         printing(R"({"token": "$1-$HOME"})", "v1beta1"));
  config.cluster.authority_pem = "pem!";
  config.exec->api_version = "client.authentication.k8s.io/v1beta1";
  config.exec->args = {"two words"};
  config.exec->env = {{"HOME", "overridden"}};
  config.exec->provide_cluster_info = true;
  config.exec->cluster_extension = {{"audience", "x"}};
  Client(config).get(kPods, "ns", "a");
  EXPECT_THAT(tokens_seen(server), ElementsAre("two words-overridden"));
  Json expected =
      Json::parse(R"({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
    "spec": {"interactive": false, "cluster": {"certificate-authority-data": "cGVtIQ==", "config": {"audience": "x"}}}})");
  expected["spec"]["cluster"]["server"] = config.cluster.server.text();
  EXPECT_EQ(folder.read("info"), to_text(expected));
}

TEST_F(PlugIn, IsRememberedUntilA401) {
  for (const char* expiry : {"null", R"("9999-12-31T23:59:59Z")"}) {
    folder.write("runs", "");
    const ScriptedServer server({kOk, kOk, kUnauthorized, kOk, kOk});
    Client client(config_for(server, counting(expiry)));
    for (int i = 0; i < 4; ++i) read_pod(client);
    EXPECT_THAT(tokens_seen(server), ElementsAre("1", "1", "1", "2", "2"));
  }
}

TEST_F(PlugIn, RunsAgainOnceItsAnswerHasExpired) {
  const ScriptedServer server({kOk, kOk});
  Client client(config_for(server, counting(R"("2001-01-01T00:00:00Z")")));
  read_pod(client);
  read_pod(client);
  EXPECT_THAT(tokens_seen(server), ElementsAre("1", "2"));
}

TEST_F(PlugIn, RunsOnceForManyThreads) {
  const ScriptedServer server({kOk, kOk, kOk});
  Client client(config_for(server, counting("null")));
  std::array<std::future<void>, 3> readers;
  for (auto& reader : readers) reader = std::async(std::launch::async, [&] { read_pod(client); });
  for (auto& reader : readers) reader.get();
  EXPECT_THAT(tokens_seen(server), ElementsAre("1", "1", "1"));
}

TEST_F(PlugIn, FaultsAreNamedWithoutItsSecrets) {
  const std::pair<std::string, const char*> cases[] = {
      {"echo 'log in first' >&2; exit 3", "exited with code 3: log in first"},
      {"echo secret", "printed no ExecCredential"},
      {"yes secret", "printed more than 1 MiB"},
      {printing(R"({"token": "secret"})", "v1beta1"),
       "answered in apiVersion 'client.authentication.k8s.io/v1beta1'"},
      {printing("{}"), "neither a token nor a certificate"},
      {printing(R"({"clientKeyData": "secret"})"), "only one of clientCertificateData and clientKeyData"},
      {printing(R"({"token": "secret", "expirationTimestamp": "soon"})"), "not an RFC 3339 time"},
      {printing(R"({"token": "secret\nmore"})"), "the token holds a line break"},
  };
  const ScriptedServer server({});
  for (const auto& [script, message] : cases) {
    const ApiError error = error_of([&] { Client(config_for(server, script)).get(kPods, "ns", "a"); });
    EXPECT_THAT(error.what(), testing::AllOf(HasSubstr(message), Not(HasSubstr("secret"))));
  }
}

TEST_F(PlugIn, ThatIsMissingShowsItsHint) {
  const ScriptedServer server({});
  Config config = server.config();
  config.exec = {.command = folder.path("absent"), .install_hint = "Ask your admin.\n"};
  EXPECT_THAT(error_of([&] { Client(config).list(kPods); }).what(),
              HasSubstr("cannot be started: No such file or directory: Ask your admin."));
}

TEST_F(PlugIn, MayLeaveAHelperRunning) {
  const ScriptedServer server({kOk});
  const std::string helper =
      "timeout --foreground 20 sh -c 'until [ -e go ]; do sleep 0.01; done; touch done' &\n";
  Client(config_for(server, helper + printing(R"({"token": "a"})"))).get(kPods, "ns", "a");
  folder.write("go", "");
  EXPECT_TRUE(eventually([&] { return std::filesystem::exists(folder.path("done")); }));
}

TEST_F(PlugIn, ThatHangsIsKilled) {
  const ScriptedServer server({});
  Client client(config_for(server, "sleep 600"), {.exec_timeout = 100ms});
  EXPECT_THAT(error_of([&] { read_pod(client); }).what(), HasSubstr("did not finish within 100 ms"));
}

}  // namespace
}  // namespace deepscale::kube
