#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <fstream>
#include <set>
#include <thread>

#include "lib/volume/checkpoints.h"
#include "lib/volume/copy.h"
#include "lib/volume/log_reader.h"
#include "lib/volume/service.h"
#include "tests/support/test_support.h"

namespace deepscale::volume {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void append(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::app) << text;
}

Json history_of(const std::vector<const char*>& lines, size_t points = 100) {
  History history;
  for (const char* line : lines) history.add(parse_metrics_line(line).value());
  return history.describe(points);
}

TEST(History, HasEachStepOnceInEveryCurve) {
  const Json curves = history_of({R"({"step": 1, "attempt": 1, "loss": 9, "lr": 1})",
                                  R"({"step": 2, "attempt": 1, "loss": 8, "lr": 1})",
                                  R"({"step": 3, "attempt": 1, "loss": 7, "lr": 1, "validationLoss": 7})",
                                  R"({"step": 2, "attempt": 2, "loss": 6, "lr": 2, "time": 50})"});
  EXPECT_EQ(curves["series"]["loss"]["mean"], Json({9, 6}));
  EXPECT_EQ(curves["series"]["lr"]["mean"], Json({1, 2}));
  EXPECT_FALSE(curves["series"].contains("validationLoss"));
  EXPECT_EQ(curves["restarts"], Json::parse(R"([{"step": 2, "lostSteps": 2, "attempt": 2, "time": 50}])"));
}

TEST(History, TellsARestartFromALateEvaluationWithoutAttempts) {
  const Json curves = history_of({R"({"step": 10, "loss": 9})", R"({"step": 20, "loss": 8})",
                                  R"({"step": 10, "accuracy": 1})", R"({"step": 30, "loss": 7})",
                                  R"({"step": 25, "loss": 6})", R"({"step": 25, "loss": 5})"});
  EXPECT_EQ(curves["series"]["loss"]["step"], Json({10, 20, 25}));
  EXPECT_EQ(curves["series"]["loss"]["last"], 5);
  EXPECT_EQ(curves["series"]["accuracy"]["step"], Json::array({10}));
  EXPECT_EQ(curves["restarts"].size(), 1);
}

TEST(History, ThinsWithoutHidingASpikeOrANaN) {
  const Json loss = history_of({R"({"step": 1, "loss": 1})", R"({"step": 2, "loss": 9})",
                                R"({"step": 3, "loss": 2})", R"({"step": 4, "loss": NaN})"},
                               2)["series"]["loss"];
  EXPECT_EQ(loss["mean"], Json({5, 2}));
  EXPECT_EQ(loss["high"], Json({9, 2}));
  EXPECT_EQ(loss["notFinite"], 4);
}

TEST(History, LeavesTheOutageOutOfThePace) {
  const Json curves =
      history_of({R"({"step": 1, "attempt": 1, "time": 0})", R"({"step": 2, "attempt": 2, "time": 100})",
                  R"({"step": 6, "attempt": 2, "time": 102})"});
  EXPECT_EQ(curves["latest"]["secondsPerStep"], 0.5);
}

TEST(History, TakesNoTotalFromAProgramThatKnowsNone) {
  EXPECT_EQ(history_of({R"({"step": 1, "steps": -1})", R"({"step": 2, "steps": 0})"})["latest"],
            Json({{"step", 2}}));
}

TEST(History, FollowsAFileThatGrowsAndIsReplaced) {
  const Folder folder;
  const fs::path file = folder.path("metrics.jsonl");
  History history;
  const auto steps = [&] {
    history.catch_up(file);
    return at_path(history.describe(100), "series.loss.step");
  };
  EXPECT_EQ(steps(), nullptr);
  append(file, "{\"step\": 1, \"loss\": 1}\n" + std::string(9 << 20, 'x') + "\n{\"step\": 2, \"lo");
  EXPECT_EQ(steps(), Json::array({1}));
  append(file, "ss\": 1}\n");
  EXPECT_EQ(steps(), Json({1, 2}));
  replace_file(file, "{\"step\": 7, \"loss\": 1}\n");
  EXPECT_EQ(steps(), Json::array({7}));
}

TEST(Checkpoints, AreAlsoFoundByTheJobsOwnPattern) {
  const Folder folder;
  for (const char* file : {"run/checkpoints/step-2/a", "run/trial-1/save-5/a", "run/notes", "outside.pt"})
    append(folder.path(file), "12345");
  const auto found_with = [&](const std::string& glob) {
    std::set<std::string> paths;
    for (const Json& each : list_checkpoints(folder.path("run"), glob)) paths.insert(text_at(each, "path"));
    return paths;
  };
  EXPECT_THAT(found_with("trial-*/save-*"), ElementsAre("checkpoints/step-2", "trial-1/save-5"));
  for (const char* glob : {"", "../*", "checkpoints/step-*"})
    EXPECT_THAT(found_with(glob), ElementsAre("checkpoints/step-2")) << glob;
}

class Logs : public testing::Test {
 protected:
  void say(LogFile file, double time, int rank, const std::string& text) {
    append(path(file), format_log_line({Time(Seconds(time)), rank, text}));
  }
  fs::path path(LogFile file) const { return folder_.path("logs") / file.path(); }

  /// To the end, going on from the query's cursor.
  std::vector<std::string> read(LogQuery& query) const {
    std::vector<std::string> texts;
    for (bool more = true; more;) {
      const Json page = read_logs(folder_.path("logs"), query);
      for (const Json& line : page["lines"]) texts.push_back(line["text"]);
      query.cursor = page["cursor"];
      more = page["more"];
    }
    return texts;
  }
  std::vector<std::string> read(LogQuery&& query) const { return read(query); }

  Folder folder_;
};

TEST_F(Logs, AreMergedByAttemptThenTimeAndFiltered) {
  say({1, 0, 0}, 1, 0, "a");
  say({1, 1, 0}, 2, 1, "b Error");
  say({1, 0, 1}, 30, 0, "c");
  say({2, 0, 0}, 20, kAgentAsRank, "d");
  say({2, 1, 0}, 21, 1, "e");
  append(path({2, 1, 0}), "foreign\n");
  EXPECT_THAT(read({}), ElementsAre("a", "b Error", "c", "d", "e"));
  EXPECT_THAT(read({.attempt = 2}), ElementsAre("d", "e"));
  EXPECT_THAT(read({.rank = 1}), ElementsAre("b Error", "e"));
  EXPECT_THAT(read({.search = "eRR"}), ElementsAre("b Error"));
  EXPECT_THAT(read({.last_lines = 4}), ElementsAre("b Error", "c", "d", "e"));
  EXPECT_THAT(read({.rank = 0, .last_lines = 1}), ElementsAre("c"));
}

TEST_F(Logs, GoOnFromTheCursorWithWholeLinesOnly) {
  say({1, 0, 0}, 1, 0, "old");
  append(path({1, 0, 0}), "1970-01-01T00:00:02Z 0 ha");
  LogQuery query{.last_lines = 0};
  EXPECT_THAT(read(query), ElementsAre());
  EXPECT_THAT(read(query), ElementsAre());
  append(path({1, 0, 0}), "lf\n");
  say({2, 0, 0}, 3, 0, "new");
  EXPECT_THAT(read(query), ElementsAre("half", "new"));
  EXPECT_THAT(read(query), ElementsAre());
}

TEST_F(Logs, MarkWhatWasRemovedOrDroppedWhateverIsSelected) {
  const auto parts = testing::StartsWith("lines of node 0 left out here");
  const auto attempts = testing::StartsWith("attempts 2 to 3 left out here");
  const std::string dropped = "7 lines left out here: the volume did not keep up";
  say({1, 0, 0}, 1, 0, "a");
  say({1, 1, 0}, 2, 1, "b");
  say({1, 0, 5}, 3, 0, "c");
  say({4, 0, 0}, 4, kAgentAsRank, dropped);
  say({4, 0, 0}, 5, 0, "d");
  EXPECT_THAT(read({}), ElementsAre("a", "b", parts, "c", attempts, dropped, "d"));
  EXPECT_THAT(read({.last_lines = 99}), ElementsAre("a", "b", parts, "c", attempts, dropped, "d"));
  EXPECT_THAT(read({.rank = 0, .search = "c"}), ElementsAre(parts, "c", attempts, dropped));
  EXPECT_THAT(read({.attempt = 4}), ElementsAre(dropped, "d"));
  LogQuery tail{.last_lines = 1};
  EXPECT_THAT(read(tail), ElementsAre("d"));
  EXPECT_THAT(read(tail), ElementsAre());
  EXPECT_EQ(read_logs(folder_.path("logs"), {})["lines"][2]["gap"], true);
}

TEST_F(Logs, MarkOnlyWhatAFollowerHasMissed) {
  for (int part = 0; part < 3; ++part) say({1, 0, part}, part, 0, "early");
  LogQuery query;
  EXPECT_EQ(read(query).size(), 3);
  fs::remove(path({1, 0, 1}));
  say({1, 0, 3}, 3, 0, "next");
  EXPECT_THAT(read(query), ElementsAre("next"));
  for (const int part : {2, 3}) fs::remove(path({1, 0, part}));
  say({1, 0, 4}, 9, 0, "late");
  EXPECT_THAT(read(query), ElementsAre(testing::HasSubstr("left out here"), "late"));
  EXPECT_THAT(read(query), ElementsAre());
}

TEST_F(Logs, KeepTheirOrderAcrossPages) {
  std::vector<std::string> all;
  for (int i = 0; i < 150; ++i)
    say({1, i % 3, 0}, i, 0, all.emplace_back(std::to_string(i) + std::string(40000, '.')));
  EXPECT_TRUE(read({}) == all);
  EXPECT_TRUE(read({.last_lines = 70}) == std::vector(all.end() - 70, all.end()));
}

/// Lets a test see or spoil each request.
struct TappedVolume : Volume {
  Message call(const Message& request) override {
    Message passed = request;
    before(passed);
    return inner.call(passed);
  }
  std::function<void(Message&)> before = [](Message&) {};
  LocalVolume inner;
};

class Copying : public testing::Test {
 protected:
  CopyProgress copy(const std::string& from = "from", const std::string& to = "to",
                    bool follows_links_out = true) {
    LocalVolume source;
    TappedVolume target;
    target.before = before_;
    return copy_tree({source, folder_.path(from), from, follows_links_out}, {target, folder_.path(to), to},
                     [](auto&) {});
  }
  std::string complaint() {
    return complaint_of([&] { copy(); });
  }
  void put(const std::string& name, const std::string& text) { append(folder_.path(name), text); }
  void on(const std::string& verb, const std::function<void(Message&)>& act) {
    before_ = [=](Message& request) {
      if (request.head["verb"] == verb) act(request);
    };
  }
  std::vector<std::string> names(const std::string& name) const {
    std::vector<std::string> found;
    for (const auto& each : fs::recursive_directory_iterator(folder_.path(name)))
      found.push_back(each.path().lexically_relative(folder_.path(name)));
    std::ranges::sort(found);
    return found;
  }

  Folder folder_;
  std::function<void(Message&)> before_ = [](Message&) {};
};

TEST_F(Copying, TakesAllOfAFolderAndKeepsWhatElseIsThere) {
  put("from/a/empty", "");
  put("from/same", "same");
  put("from/changed", "new");
  folder_.write_script("from/run", "true");
  fs::create_directory(folder_.path("from/bare"));
  put("to/same", "same");
  put("to/changed", "old");
  put("to/mine", "mine");
  EXPECT_EQ(copy().bytes_spared, 4);
  EXPECT_THAT(names("to"), ElementsAre("a", "a/empty", "bare", "changed", "mine", "run", "same"));
  EXPECT_EQ(folder_.read("to/changed"), "new");
  EXPECT_TRUE(look_at(folder_.path("to"), "run").is_executable);
  EXPECT_EQ(copy().bytes_sent, 0);
  copy("from/same", "to/a");
  EXPECT_EQ(folder_.read("to/a/same"), "same");
}

TEST_F(Copying, ChangesNothingIfCutOffAndThenGoesOn) {
  put("from/a", "new");
  put("from/gone", "soon");
  put("from/large", std::string(17 << 20, 'x'));
  put("to/a", "old");
  int writes = 0;
  on("write", [&](Message&) {
    if (++writes == 4) throw Disconnected("cut");
  });
  EXPECT_THROW(copy(), Disconnected);
  EXPECT_EQ(folder_.read("to/a"), "old");
  EXPECT_FALSE(fs::exists(folder_.path("to/large")));

  fs::remove(folder_.path("from/gone"));
  std::fstream(folder_.path("from/large")) << "y";
  EXPECT_EQ(copy().bytes_sent, 9 << 20);  // the first piece, which has changed, and the last
  EXPECT_THAT(names("to"), ElementsAre("a", "large"));
  EXPECT_TRUE(folder_.read("to/large") == folder_.read("from/large"));
}

TEST_F(Copying, NoticesDamageAndRewritingButTakesAGrowingFile) {
  put("from/a", "first");
  on("write", [](Message& request) { request.data[0] = '?'; });
  EXPECT_THAT(complaint(), HasSubstr("damaged"));
  on("write", [&](Message&) { folder_.write("from/a", "another"); });
  EXPECT_THAT(complaint(), HasSubstr("from/a: changed while it was copied"));
  EXPECT_FALSE(fs::exists(folder_.path("to")));
  on("write", [&](Message&) { put("from/a", " line"); });
  copy();
  EXPECT_EQ(folder_.read("to/a"), "another");
}

TEST_F(Copying, RefusesBeforeItWrites) {
  EXPECT_THAT(complaint(), HasSubstr("from: there is no such"));
  put("from/a", "file");
  put("to/a/b", "folder");
  EXPECT_THAT(complaint(), HasSubstr("to/a: is a folder, and a file cannot replace it"));
  fs::create_symlink(".", folder_.path("from/loop"));
  EXPECT_THAT(complaint(), HasSubstr("link to a folder that holds it"));
  mkfifo(folder_.path("from/fifo").c_str(), 0600);
  EXPECT_THAT(complaint(), HasSubstr("is a pipe"));
  EXPECT_THAT(names("to"), ElementsAre("a", "a/b"));
}

TEST_F(Copying, RefusesASecondCopyToTheSameTarget) {
  put("from/a", "a");
  const Stage first(folder_.path("to"));
  EXPECT_THAT(complaint(), HasSubstr("another copy to it is under way"));
}

TEST_F(Copying, FollowsLinksOutOnlyIfAsked) {
  put("blob", "blob");
  put("from/a", "a");
  fs::create_symlink("a", folder_.path("from/in"));
  fs::create_symlink("../blob", folder_.path("from/out"));
  EXPECT_THAT(copy("from", "down", false).links_left_out, ElementsAre("out"));
  EXPECT_THAT(names("down"), ElementsAre("a", "in"));
  copy("from", "up");
  EXPECT_FALSE(fs::is_symlink(folder_.path("up/out")));
  EXPECT_EQ(folder_.read("up/out"), "blob");
}

TEST_F(Copying, TakesAVolumeOnceThoughAJobsCodeLinksBackToIt) {
  put("from/data/a", "a");
  put("from/runs/code/run", "run");
  for (const std::string name : {"data", "runs"})
    fs::create_symlink(folder_.path("from/" + name), folder_.path("from/runs/code/" + name));
  fs::create_symlink("..", folder_.path("from/runs/code/up"));
  EXPECT_THAT(copy("from/runs", "runs", false).links_left_out,
              ElementsAre("code/data", "code/runs", "code/up"));
  copy("from", "all", false);
  EXPECT_THAT(names("all"), ElementsAre("data", "data/a", "runs", "runs/code", "runs/code/run"));
}

TEST_F(Copying, WritesNothingOutsideTheTargetWhateverTheSourceLists) {
  struct WrongList : Volume {
    Message call(const Message&) override { return {Tree{{{"", true, false, 0}, {path, false, false, 0}}}}; }
    std::string path;
  } source;
  LocalVolume target;
  for (const std::string& path : {std::string("a/../../out"), folder_.path("out")}) {
    source.path = path;
    EXPECT_THAT(complaint_of([&] {
                  copy_tree({source, "/", "from"}, {target, folder_.path("to"), "to"}, [](auto&) {});
                }),
                HasSubstr("outside"));
  }
  EXPECT_THAT(names(""), ElementsAre());
}

TEST(Serving, CarriesAnyNameAndEachRefusalAndEndsWithItsCaller) {
  const Folder folder;
  folder.write("\xFF\n", "bytes");
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor theirs(ends[1]);
  const std::jthread server([&] { serve(theirs.get(), theirs.get()); });
  const Descriptor ours(ends[0]);
  const auto call = [&](const char* verb) {
    return call_over(ours.get(), {{{"verb", verb}, {"root", folder.path("")}}}, std::chrono::minutes(1)).head;
  };
  EXPECT_THAT(complaint_of([&] { call("dance"); }), HasSubstr("cannot 'dance'"));
  EXPECT_TRUE(call("list")["entries"][1]["path"] == "\xFF\n");
}

}  // namespace
}  // namespace deepscale::volume
