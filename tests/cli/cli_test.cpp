#include <gmock/gmock.h>

#include "cli/common/api_rules.h"
#include "cli/common/job_file.h"
#include "cli/run/console.h"
#include "tests/support/sample_job.h"
#include "tests/support/test_support.h"

namespace deepscale::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

JobSpec load_job(const std::string& path, const std::vector<std::string>& settings) {
  return parse_job_file(read_job(path, settings), path);
}

TEST(Settings, ChangeOneField) {
  const std::pair<const char*, const char*> cases[] = {
      {"a.b=2", R"({"a": {"b": 2}, "list": [{}]})"},
      {"a.c.d=1e-4", R"({"a": {"b": 1, "c": {"d": 0.0001}}, "list": [{}]})"},
      {"a=x=y", R"({"a": "x=y", "list": [{}]})"},
      {"a.b=null", R"({"a": {"b": null}, "list": [{}]})"},
      {"list[0].k=[1, two]", R"({"a": {"b": 1}, "list": [{"k": [1, "two"]}]})"},
  };
  for (const auto& [setting, result] : cases) {
    Json job = Json::parse(R"({"a": {"b": 1}, "list": [{}]})");
    apply_setting(job, setting);
    EXPECT_EQ(job, Json::parse(result)) << setting;
  }
}

TEST(Settings, SayWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"spec.nodes", "write it as PATH=VALUE"}, {"=1", "an empty part"},
      {"spec..nodes=1", "an empty part"},       {"spec.nodes.x=1", "spec.nodes has no fields"},
      {"spec.nodes[0]=1", "has no such item"},  {"spec.nodes=[", "--set spec.nodes"}};
  for (const auto& [setting, message] : cases) {
    Json job = sample_job();
    EXPECT_THAT(complaint_of([&] { apply_setting(job, setting); }), HasSubstr(message));
  }
}

TEST(JobFile, MayHoldOtherObjectsButOnlyOneJob) {
  const Folder folder;
  const std::string claim = "kind: PersistentVolumeClaim\n---\n";
  const std::string job = to_text(sample_job()) + "\n---\n";
  EXPECT_EQ(load_job(folder.write("a.yaml", claim + job), {"spec.nodes=3"}).nodes, 3);
  EXPECT_THAT(complaint_of([&] { load_job(folder.write("a.yaml", claim + job + job), {}); }),
              HasSubstr("holds 2 Deep"));
  EXPECT_THAT(complaint_of([&] { load_job(folder.write("a.yaml", ""), {}); }), HasSubstr("a.yaml: holds 0"));
  EXPECT_THAT(complaint_of([&] { load_job(folder.write("a.yaml", claim), {}); }),
              HasSubstr("a.yaml: kind: must be"));
  EXPECT_THAT(complaint_of([&] { load_job(folder.path("none"), {}); }), HasSubstr("none: No such file"));
}

TEST(JobFile, NamesItsOtherObjectsAlsoInAList) {
  const Folder folder;
  const Json claim = {{"kind", "PersistentVolumeClaim"}, {"metadata", {{"name", "shared"}}}};
  const Json list = {{"kind", "List"}, {"items", Json::array({claim, sample_job()})}};
  for (const std::string& text : {to_text(list), to_text(claim) + "\n---\n" + to_text(sample_job())})
    EXPECT_THAT(other_objects_in(folder.write("a.yaml", text)), ElementsAre("PersistentVolumeClaim shared"));
  EXPECT_THAT(other_objects_in(folder.write("a.yaml", to_text(sample_job()))), ElementsAre());
}

TEST(JobFile, IsHeldToTheBoundsOfTheCrd) {
  const auto complaint = [](const Json& job) { return complaint_of([&] { check_api_rules(job); }); };
  std::string accents;
  for (int i = 0; i < 4096; ++i) accents += "é";
  EXPECT_EQ(complaint({{"spec", {{"outputDir", accents}}}}), "accepted");
  EXPECT_THAT(complaint({{"spec", {{"launcherArgs", Json::array({"a", accents + "a"})}}}}),
              HasSubstr("spec.launcherArgs.*: its size is 4097"));
  EXPECT_THAT(complaint({{"spec", {{"launcherArgs", std::vector<std::string>(257)}}}}),
              HasSubstr("at most 256"));
  Json job;
  job["spec"]["code"]["items"][1]["path"] = accents;
  EXPECT_THAT(complaint(job), HasSubstr("spec.code.items.*.path"));
}

TEST(Console, KeepsARanksEscapeCodesFromTheTerminal) {
  testing::internal::CaptureStderr();
  Console().print("\x1b[31mred\x1b[0m\n\x1b]0;title\a");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "red\n\\u001b]0;title\\u0007\n");
}

TEST(ProgressLine, FitsTheTerminal) {
  const Progress progress{.step = 25, .steps = 100, .loss = 2.5, .tokens_per_second = 900};
  EXPECT_EQ(progress_line(progress, 3725, 63),
            "[##......] step 25/100  loss 2.5000  900 tokens/s  1:02:05 left");
  EXPECT_EQ(progress_line(progress, -1, 11), "step 25/100");
  EXPECT_EQ(progress_line({.step = 7, .tokens_per_second = 900}, -1, 80), "step 7  900 tokens/s");
}

}  // namespace
}  // namespace deepscale::cli
