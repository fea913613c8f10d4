#include "operator/controller/job_controller.h"

#include <gmock/gmock.h>

#include <latch>

#include "operator/controller/live_environment.h"
#include "operator/policy/attempt.h"
#include "tests/lib/kube/support/scripted_server.h"
#include "tests/support/sample_job.h"
#include "tests/support/test_support.h"

namespace deepscale::op {
namespace {

/// Real threads, and an API server that never answers a write for the job "slow".
class HeldUpEnvironment : public LiveEnvironment {
 public:
  explicit HeldUpEnvironment(kube::Client& client)
      : LiveEnvironment(client, "127.0.0.1", 0, [] { return true; }, [] {}) {}

  std::optional<Json> get(const kube::Resource&, const std::string&, const std::string&) override {
    return std::nullopt;
  }
  Json create(const kube::Resource&, const std::string&, Json object) override { return object; }

  kube::Listing list(const kube::Resource&, const kube::Selection&) override {
    ++lists;
    const std::scoped_lock lock(mutex);
    return {pods};
  }

  Json replace_status(const kube::Resource&, const std::string&, const Json& object) override {
    if (text_at(object, "metadata.name") != "slow") return object;
    ++held;
    release.wait();
    return object;
  }

  std::latch release{1};
  std::atomic<int> held = 0;
  std::atomic<int> lists = 0;
  std::mutex mutex;
  std::vector<Json> pods;
};

class Controlling : public testing::Test {
 protected:
  ~Controlling() override { env.release.count_down(); }

  /// Of one node, whose pod has the UID "pod".
  Job add_running_job(const std::string& name) {
    Json object = sample_job(
        R"({"nodes": 1, "train": null, "template": {"spec": {"containers": [{"command": ["x"]}]}}})");
    object["metadata"].update({{"name", name}, {"uid", name}});
    const Pod member{.uid = "pod"};
    object["status"] = {
        {"phase", "Running"}, {"attempt", 1}, {"nodes", 1}, {"members", members_hash({&member})}};
    Job job = read_job(object, {});
    state.set_job(job);
    return job;
  }

  bool passes_until(const std::function<bool()>& condition) {
    return eventually([&] {
      controller.run_pass([](const std::string&) { return true; }, [](const Job&) { return Preparation(); });
      return condition();
    });
  }

  bool is_recovering(const std::string& name) const {
    return state.find_job(name)->status.phase == Phase::kRecovering;
  }

  kube::ScriptedServer server{{}};
  kube::Client client{server.config()};
  HeldUpEnvironment env{client};
  ClusterState state{{}};
  JobController controller{env, state, "master key"};
};

TEST_F(Controlling, AJobsUnansweredWriteHoldsUpNeitherAnotherJobNorItsOwnDeletion) {
  add_running_job("slow");
  ASSERT_TRUE(passes_until([&] { return env.held > 0; }));
  add_running_job("other");
  EXPECT_TRUE(passes_until([&] { return is_recovering("other"); }));
  EXPECT_EQ(env.held, 1);
  state.remove_job("slow");
  EXPECT_TRUE(passes_until([&] { return controller.jobs().size() == 1; }));
}

TEST_F(Controlling, TakesNoPodForLostThatOnlyItsCacheLacks) {
  const Job job = add_running_job("job");
  env.pods = {pod_object(job, {0, "node"})};
  env.pods[0]["metadata"]["uid"] = "pod";
  ASSERT_TRUE(passes_until([&] { return env.lists > 1; }));
  EXPECT_FALSE(is_recovering("job"));
  {
    const std::scoped_lock lock(env.mutex);
    env.pods.clear();
  }
  EXPECT_TRUE(passes_until([&] { return is_recovering("job"); }));
}

}  // namespace
}  // namespace deepscale::op
