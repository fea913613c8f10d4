#include "lib/kube/watch_cache.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <atomic>

#include "tests/lib/kube/support/scripted_server.h"
#include "tests/lib/kube/support/support.h"

namespace deepscale::kube {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(ListWatch, Decisions) {
  using namespace list_watch;
  const struct {
    const char* name;
    State state;
    Outcome outcome;
    State next;
  } cases[] = {
      {"a list leads to a watch", {List{}, 2}, {"5"}, {Watch{"5"}, 2, 0ms}},
      {"a failed list", {List{}, 2}, {"", 403}, {List{}, 3, 400ms}},
      {"the longest pause", {List{}, 20}, {"", 0}, {List{}, 20, 5s}},
      {"a clean end after events", {Watch{"5"}, 3}, {"9"}, {Watch{"9"}, 0, 0ms}},
      {"a clean end after a quiet time", {Watch{"5"}, 3}, {"", {}, 290s}, {Watch{"5"}, 0, 0ms}},
      {"a clean end at once", {Watch{"5"}, 1}, {"", {}, 3ms}, {Watch{"5"}, 2, 200ms}},
      {"a break after events", {Watch{"5"}, 3}, {"9", 0}, {Watch{"9"}, 1, 100ms}},
      {"a dead connection", {Watch{"5"}, 3}, {"", 0, 295s}, {Watch{"5"}, 1, 100ms}},
      {"no connection", {Watch{"5"}, 3}, {"", 0}, {Watch{"5"}, 4, 800ms}},
      {"overload", {Watch{"5"}}, {"", 429}, {Watch{"5"}, 1, 100ms}},
      {"an expired version", {Watch{"5"}}, {"9", 410}, {List{}, 1, 100ms}},
      {"expired again and again", {Watch{"5"}, 3}, {"", 410}, {List{}, 4, 800ms}},
      {"a version from the future", {Watch{"5"}}, {"", 504}, {List{}, 1, 100ms}},
  };
  for (const auto& each : cases) {
    EXPECT_TRUE(next_state(each.state, each.outcome, {.first = 100ms, .longest = 5s}) == each.next)
        << each.name;
  }
}

Json pod(const std::string& name, int version, const std::string& phase = "Pending",
         const std::string& uid = "u") {
  return {{"apiVersion", "v1"},
          {"kind", "Pod"},
          {"metadata",
           {{"namespace", "ns"}, {"name", name}, {"uid", uid}, {"resourceVersion", std::to_string(version)}}},
          {"phase", phase}};
}

// As a real server does, it leaves the type out of the items.
Reply listing(int version, std::vector<Json> items, const std::string& token = "") {
  for (Json& item : items) {
    item.erase("apiVersion");
    item.erase("kind");
  }
  return answer(200,
                to_text({{"apiVersion", "v1"},
                         {"kind", "PodList"},
                         {"metadata", {{"resourceVersion", std::to_string(version)}, {"continue", token}}},
                         {"items", items}}));
}

std::string event(const std::string& type, const Json& object) {
  return to_text({{"type", type}, {"object", object}}) + "\n";
}

class Cache : public testing::Test {
 protected:
  void start(std::deque<Reply> script) {
    server.emplace(std::move(script));
    client.emplace(server->config());
    cache.emplace(*client, options);
  }

  // Long enough for a busy machine, and shorter than any timeout that the destructor could be waiting for.
  void expect_prompt_shutdown() {
    const auto start = std::chrono::steady_clock::now();
    cache.reset();
    EXPECT_LT(std::chrono::steady_clock::now() - start, 20s);
  }

  Observer observer;
  WatchCache::Options options = observer.attach({.resource = kPods});
  std::optional<ScriptedServer> server;
  std::optional<Client> client;
  std::optional<WatchCache> cache;
};

TEST_F(Cache, AppliesEventsHoweverTheyAreCut) {
  const std::string added = event("ADDED", pod("b", 6));
  start({listing(5, {pod("a", 1)}),
         open_stream({added.substr(0, 9), added.substr(9) + event("MODIFIED", pod("b", 7, "Running")) +
                                              event("DELETED", pod("a", 8))})});
  EXPECT_THAT(observer.await_changes(4), ElementsAre("+a", "+b", "~b", "-a"));
  EXPECT_EQ(cache->get("ns", "a"), nullptr);
  EXPECT_EQ(text_at(*cache->get("ns", "b"), "phase"), "Running");
  EXPECT_EQ(server->await_request(1).line,
            "GET /api/v1/pods?watch=true&allowWatchBookmarks=true&timeoutSeconds=290&resourceVersion=5");
  EXPECT_NE(server->await_request(1).connection, server->await_request(0).connection);
}

class ExpiredCache : public Cache, public testing::WithParamInterface<bool> {};

TEST_P(ExpiredCache, ListsAgainAndReportsTheDifferences) {
  const Reply in_stream =
      open_stream({event("ERROR", {{"kind", "Status"}, {"code", 410}, {"reason", "Expired"}})});
  start({listing(5, {pod("changed", 1), pod("replaced", 2), pod("same", 3), pod("vanished", 4)}),
         GetParam() ? in_stream : status_answer(410, "Expired"),
         listing(20, {pod("changed", 11, "Running"), pod("new", 12), pod("replaced", 13, "Pending", "u2"),
                      pod("same", 3)})});
  EXPECT_THAT(server->await_request(3).line, EndsWith("resourceVersion=20"));
  EXPECT_THAT(observer.changes(), ElementsAre("+changed", "+replaced", "+same", "+vanished", "-vanished",
                                              "~changed", "+new", "-replaced", "+replaced"));
  EXPECT_EQ(cache->snapshot().size(), 4);
  EXPECT_THAT(observer.errors(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(By, ExpiredCache, testing::Bool(),
                         [](const auto& info) { return info.param ? "Event" : "HttpStatus"; });

TEST_F(Cache, SaysWhenTheFirstListHasBeenAnnounced) {
  std::atomic<int> announced_by_then = -1;
  options.on_synced = [&] { announced_by_then = static_cast<int>(observer.changes().size()); };
  start({listing(5, {pod("a", 1), pod("b", 2)}), open_stream({})});
  ASSERT_TRUE(eventually([&] { return announced_by_then >= 0; }));
  EXPECT_EQ(announced_by_then, 2);
}

TEST_F(Cache, ResumesFromABookmarkAfterACleanEnd) {
  start({listing(5, {}), whole_stream({event("BOOKMARK", {{"metadata", {{"resourceVersion", "9"}}}})})});
  EXPECT_THAT(server->await_request(2).line, EndsWith("resourceVersion=9"));
  EXPECT_THAT(cache->snapshot(), IsEmpty());
  EXPECT_THAT(observer.changes(), IsEmpty());
  EXPECT_THAT(observer.errors(), IsEmpty());
}

TEST_F(Cache, ResumesFromTheLastWholeEventAfterABreak) {
  Reply broken = open_stream({event("ADDED", pod("a", 6)), event("ADDED", pod("b", 7)).substr(0, 30)});
  broken.then = Reply::Then::kClose;
  start({listing(5, {}), broken});
  EXPECT_THAT(server->await_request(2).line, EndsWith("resourceVersion=6"));
  EXPECT_THAT(observer.errors(), ElementsAre(HasSubstr("the connection broke")));
}

TEST_F(Cache, AbandonsASilentWatch) {
  options.watch_duration = 1s;
  options.watch_grace = 100ms;
  start({listing(5, {}), open_stream({})});
  EXPECT_THAT(server->await_request(2).line, EndsWith("timeoutSeconds=1&resourceVersion=5"));
  EXPECT_THAT(observer.errors().at(0), HasSubstr("timed out after 1100 ms"));
}

TEST_F(Cache, NeverShowsHalfAList) {
  start(
      {listing(5, {pod("a", 1)}, "next"), answer(500, "oops"), listing(6, {pod("a", 1)}, "next"), silence()});
  EXPECT_THAT(server->await_request(3).line, EndsWith("continue=next"));
  EXPECT_FALSE(cache->synced());
  EXPECT_THAT(cache->snapshot(), IsEmpty());
  EXPECT_THAT(observer.errors(), ElementsAre("watching pods: HTTP 500: oops"));
}

TEST_F(Cache, TrimsAndKeepsQuietAboutTrimmedFields) {
  options.trim = [](const Json& object) {
    return Json{{"metadata", {{"resourceVersion", text_at(object, "metadata.resourceVersion")}}},
                {"running", text_at(object, "phase") == "Running"}};
  };
  start({listing(5, {pod("a", 1)}), whole_stream({event("MODIFIED", pod("a", 6, "Unknown"))})});
  server->await_request(2);
  EXPECT_EQ(to_text(*cache->get("ns", "a")), R"({"metadata":{"resourceVersion":"6"},"running":false})");
  EXPECT_EQ(observer.changes().size(), 1);
}

TEST_F(Cache, SeesNoDifferenceBetweenAListedAndAWatchedObject) {
  start({listing(5, {pod("a", 1)}), whole_stream({event("MODIFIED", pod("a", 6))})});
  server->await_request(2);
  EXPECT_THAT(observer.changes(), ElementsAre("+a"));
}

TEST_F(Cache, TellsOfANewVersionAloneIfAsked) {
  options.tells_versions = true;
  start({listing(5, {pod("a", 1)}), whole_stream({event("MODIFIED", pod("a", 6))})});
  EXPECT_THAT(observer.await_changes(2), ElementsAre("+a", "~a"));
}

TEST_F(Cache, ListsAgainAfterNonsense) {
  const std::vector<std::string> nonsense = {"not json\n", "[1]\n", event("ADDED", 3),
                                             event("ERROR", nullptr), event("NEW", pod("a", 6))};
  std::deque<Reply> script = {answer(200, R"({"kind": "PodList", "items": [1]})")};
  for (const std::string& line : nonsense) script.insert(script.end(), {listing(5, {}), open_stream({line})});
  script.push_back(listing(9, {pod("a", 6)}));
  start(script);
  EXPECT_THAT(observer.await_changes(1), ElementsAre("+a"));
  EXPECT_EQ(observer.errors().size(), nonsense.size() + 1);
}

TEST_F(Cache, OutlivesCallbacksThatThrow) {
  options.trim = [](const Json& object) { return object.at("absent"); };
  options.on_change = [](const Json*, const Json*) { throw 1; };
  options.on_error = [note = options.on_error](const std::string& problem) {
    note(problem);
    throw std::runtime_error("again");
  };
  start({listing(5, {pod("a", 1)}), whole_stream({event("ADDED", pod("b", 6))})});
  EXPECT_THAT(server->await_request(2).line, EndsWith("resourceVersion=6"));
  EXPECT_EQ(cache->snapshot().size(), 2);
  EXPECT_EQ(observer.errors().size(), 4);
}

TEST_F(Cache, ShowsAChangeToTheCallbackThatReportsIt) {
  std::atomic<const WatchCache*> published = nullptr;
  std::atomic<int> shown = 0;
  options.on_change = [&](const Json*, const Json* after) {
    published.wait(nullptr);
    const auto held = published.load()->get("ns", "a");
    shown += after == nullptr ? held == nullptr : held != nullptr && *held == *after;
  };
  start({listing(5, {pod("a", 1)}),
         open_stream({event("MODIFIED", pod("a", 6, "Running")), event("DELETED", pod("a", 7))})});
  published = &*cache;
  published.notify_all();
  EXPECT_TRUE(eventually([&] { return shown == 3; }));
  cache.reset();
}

TEST_F(Cache, StopsDuringASilentWatch) {
  start({listing(5, {}), open_stream({event("ADDED", pod("a", 6))})});
  observer.await_changes(1);
  expect_prompt_shutdown();
  EXPECT_THAT(observer.errors(), IsEmpty());
}

TEST_F(Cache, StopsDuringASilentListOrAPause) {
  options.backoff = {.first = 1h, .longest = 1h};
  for (const Reply& reply : {silence(), answer(429, "", "Retry-After: 29"), answer(500, "")}) {
    start({reply});
    server->await_request(0);
    expect_prompt_shutdown();
  }
}

TEST_F(Cache, StopsDuringAStalledHandshake) {
  const Listener listener;
  client.emplace(Config{.cluster = {.server = {.host = "127.0.0.1", .port = listener.port}}},
                 ClientOptions{.connect_timeout = 1min});
  cache.emplace(*client, options);
  const Descriptor connection(accept(listener.socket.get(), nullptr, nullptr));
  char first_byte = 0;
  ASSERT_EQ(recv(connection.get(), &first_byte, 1, 0), 1);
  expect_prompt_shutdown();
}

TEST_F(Cache, StopsWhileAPlugInHangs) {
  const Folder folder;
  server.emplace(std::deque<Reply>());
  Config config = server->config();
  config.exec = {.command = folder.write_script("plug-in", "touch started; sleep 600")};
  client.emplace(config);
  cache.emplace(*client, options);
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(folder.path("started")); }));
  expect_prompt_shutdown();
}

}  // namespace
}  // namespace deepscale::kube
