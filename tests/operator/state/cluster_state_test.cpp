#include "operator/state/cluster_state.h"

#include <gmock/gmock.h>

#include "tests/support/sample_job.h"

namespace deepscale::op {
namespace {

TEST(ClusterState, PrefersItsOwnWriteToALaggingWatch) {
  const auto version = [](const char* number, const char* phase) {
    Json object = sample_job();
    object["metadata"]["resourceVersion"] = number;
    object["status"]["phase"] = phase;
    return read_job(object, {});
  };
  ClusterState state({});
  state.set_job(version("1", ""));
  state.set_written_job(version("2", "Pending"));
  const Job third = version("3", "Starting");
  state.set_written_status("job-uid", third.object, third.status);
  state.set_job(version("2", "Pending"));
  EXPECT_EQ(state.find_job("job-uid")->status.phase, Phase::kStarting);
  state.set_job(version("4", "Running"));
  EXPECT_EQ(state.find_job("job-uid")->status.phase, Phase::kRunning);
}

TEST(ClusterState, KeepsTheBookingsOfANodeThatComesBack) {
  ClusterState state({});
  state.set_node({"n"});
  state.set_occupant("stays", {"n", {{"cpu", 1000}}});
  state.set_occupant("goes", {"n", {{"cpu", 200}}});
  state.remove_node("n");
  state.remove_occupant("goes");
  EXPECT_TRUE(state.nodes().empty());
  state.set_node({"n"});
  EXPECT_EQ(state.nodes().at("n").used_by_others.at("cpu"), 1000);
}

TEST(ClusterState, HasNewsOfAJobOnlyForItsOwnPodsAndTheirNodes) {
  ClusterState state({});
  state.set_job(read_job(sample_job(), {}));
  EXPECT_TRUE(state.take_news("job-uid"));
  state.set_pod({.uid = "other", .job_uid = "another job"}, Time());
  EXPECT_FALSE(state.take_news("job-uid"));
  state.set_pod({.uid = "own", .job_uid = "job-uid", .node = "n"}, Time());
  EXPECT_TRUE(state.take_news("job-uid"));
  state.set_node({"another"});
  EXPECT_FALSE(state.take_news("job-uid"));
  state.remove_node("n");
  EXPECT_TRUE(state.take_news("job-uid"));
}

TEST(ClusterState, WakesAPendingJobOnlyWhenANodeSuitsItDifferently) {
  Json object = sample_job();
  object["status"]["phase"] = "Pending";
  Job job = read_job(object, {});
  job.pod_template.spec = Json::object();
  job.pod_template.requests = {{"cpu", 600}};
  ClusterState state({});
  state.set_job(job);
  Node node{.name = "n", .ready = true, .allocatable = {{"cpu", 1000}}};
  std::string news;
  const auto note = [&] { news += state.take_news("job-uid") ? '!' : '.'; };
  note();
  state.set_node(node);
  note();
  node.allocatable["memory"] = 1;
  state.set_node(node);
  note();
  state.set_occupant("small", {"n", {{"cpu", 100}}});
  note();
  state.set_occupant("large", {"n", {{"cpu", 500}}, true});
  note();
  state.remove_occupant("small");
  note();
  state.remove_occupant("large");
  note();
  EXPECT_EQ(news, "!!..!.!");
  EXPECT_EQ(state.node_wakeups(), 1);
}

TEST(ClusterState, KeepsTheDeadlineThatTheWatchHasShown) {
  ClusterState state({});
  const Job job = read_job(sample_job(), {});
  state.set_pod({.ns = job.ns, .uid = "p", .job_name = job.name, .deadline = Time(Seconds(600))}, Time());
  state.assume_deleted(job, "p", Time::max());
  EXPECT_EQ(state.pods_of(job).at(0).deadline, Time(Seconds(600)));
}

TEST(ClusterState, BooksACreatedPodOnceBeforeAndAfterTheWatchShowsIt) {
  ClusterState state({});
  const Pod pod{.ns = "ns", .uid = "p", .job_name = "job", .node = "n", .requests = {{"cpu", 1000}}};
  state.assume_created(pod, Time());
  state.set_node({"n"});
  EXPECT_EQ(state.nodes().at("n").used.at("cpu"), 1000);
  state.set_pod(pod, Time());
  state.expire(Time(Seconds(1000)));
  EXPECT_EQ(state.nodes().at("n").used.at("cpu"), 1000);
  EXPECT_EQ(state.pods_of(read_job(sample_job(), {})).size(), 1);
}

}  // namespace
}  // namespace deepscale::op
