#include "operator/metrics/metrics.h"

#include <gmock/gmock.h>

#include "operator/policy/progress.h"

namespace deepscale::op {
namespace {

using testing::HasSubstr;
using testing::Not;

Job running_job() {
  Job job{.ns = "team", .name = "llama"};
  job.status.phase = Phase::kRunning;
  job.status.progress = {.step = 1200, .steps = 5000, .loss = "2.5", .tokens_per_second = 91000};
  job.status.goodput = "0.75";
  job.status.recoveries.assign(10, {.cause = "Hang", .seconds = "7.5", .lost_steps = 41});
  job.status.recovery_counts = {{"Hang", 23}, {"FromALaterRelease", 1}};
  return job;
}

std::string shown(const Job& job) {
  Metrics metrics;
  metrics.note_pass({&job}, 4, Seconds(0.5), Time(Seconds(1000)));
  return metrics.text();
}

auto has_sample(const std::string& name, const std::string& rest) {
  return HasSubstr("\ndeepscale_job_" + name + R"({namespace="team",job_name="llama")" + rest + "\n");
}

TEST(Metrics, ShowAJobsStatus) {
  const std::string text = shown(running_job());
  for (const auto& [name, rest] : std::vector<std::pair<std::string, std::string>>{
           {"step", "} 1200"},
           {"loss", "} 2.5"},
           {"tokens_per_second", "} 91000"},
           {"goodput_ratio", "} 0.75"},
           {"last_recovery_seconds", "} 7.5"},
           {"phase", R"(,phase="Running"} 1)"},
           {"phase", R"(,phase="Failed"} 0)"},
           {"recoveries_total", R"(,cause="Hang"} 23)"},
           {"recoveries_total", R"(,cause="NodeLost"} 0)"},
           {"recoveries_total", R"(,cause="FromALaterRelease"} 1)"}})
    EXPECT_THAT(text, has_sample(name, rest));
  EXPECT_THAT(text, HasSubstr("# TYPE deepscale_job_recoveries_total counter\n"));
}

TEST(Metrics, ShowNothingThatIsUnknownOrOver) {
  Job job = running_job();
  job.status.phase = Phase::kRecovering;
  job.status.recoveries.back().seconds = "";
  EXPECT_THAT(shown(job), has_sample("tokens_per_second", "} 0"));
  EXPECT_THAT(shown(job), Not(HasSubstr("last_recovery")));
  job.status = {};
  EXPECT_THAT(shown(job), has_sample("phase", R"(,phase="Pending"} 1)"));
  EXPECT_THAT(shown(job), Not(testing::ContainsRegex("loss|goodput")));
  job.is_deleted = true;
  EXPECT_THAT(shown(job), Not(HasSubstr("llama")));
}

TEST(Metrics, ShowJobsOnlyWhileLeading) {
  const Job job = running_job();
  Metrics metrics;
  metrics.note_pass({&job}, 4, Seconds(0.5), {});
  EXPECT_THAT(metrics.text(), HasSubstr("\ndeepscale_operator_leader 1\n"));
  metrics.stand_by();
  EXPECT_THAT(metrics.text(), HasSubstr("\ndeepscale_operator_leader 0\n"));
  EXPECT_THAT(metrics.text(), Not(HasSubstr("llama")));
}

TEST(Metrics, AndTheStatusLackWhatAProgramDoesNotTell) {
  Job job{.ns = "team", .name = "llama"};
  job.status = {.phase = Phase::kRunning, .start_time = Time(Seconds(1))};
  job.status.recoveries.push_back({.cause = "Hang", .seconds = "7.5"});
  show_progress(job.status, {.step = 7}, Time(Seconds(100)));
  EXPECT_THAT(shown(job), has_sample("step", "} 7"));
  EXPECT_THAT(shown(job), Not(testing::ContainsRegex("steps|loss|goodput|checkpoint|tokens")));
  const Json stored = to_json(job.status);
  for (const char* field : {"steps", "loss", "tokensPerSecond", "checkpointStep"})
    EXPECT_FALSE(stored["progress"].contains(field)) << field;
  for (const char* field : {"step", "lostSteps"})
    EXPECT_FALSE(stored["recoveries"][0].contains(field)) << field;
  EXPECT_EQ(parse_status(stored), job.status);
}

}  // namespace
}  // namespace deepscale::op
