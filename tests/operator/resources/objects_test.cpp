#include <gmock/gmock.h>

#include "lib/placement/node.h"
#include "operator/resources/children.h"
#include "operator/resources/pod.h"
#include "tests/support/sample_job.h"

namespace deepscale::op {
namespace {

using testing::Contains;
using testing::HasSubstr;

Job job_with(const std::string& patch) { return read_job(sample_job(patch), {"cpu-image", "cuda-image"}); }

std::string with_container(const std::string& fields) {
  return R"({"template": {"spec": {"containers": [{)" + fields + "}]}}}";
}

std::vector<std::string> mount_paths(const Job& job) {
  std::vector<std::string> paths;
  for (const Json& mount : job.pod_template.spec["containers"][0]["volumeMounts"])
    paths.push_back(mount["mountPath"]);
  return paths;
}

TEST(PodObject, SortsByRankAndFitsAHostName) {
  Json object = sample_job(R"({"nodes": 100000, "train": {"globalBatchSize": 100000}})");
  object["metadata"]["name"] = std::string(50, 'a');
  const Job job = read_job(object, {});
  const auto name = [&](int rank, int generation) {
    return text_at(pod_object(job, {rank, "n", generation}), "metadata.name");
  };
  EXPECT_LT(name(9, 1), name(10, 0));
  EXPECT_NE(name(9, 1), name(9, 0));
  EXPECT_LE(name(99999, 0).size(), 63);
}

TEST(PodObject, IsPinnedWithinTheUsersAffinity) {
  const Job job = job_with(R"({"template": {"spec": {"affinity": {"nodeAffinity": {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
      {"matchExpressions": [{"key": "a", "operator": "Exists"}]}, {"matchExpressions": [{"key": "b", "operator": "Exists"}]}]}}}}}})");
  const Json spec = pod_object(job, {0, "chosen"})["spec"];
  EXPECT_EQ(why_ineligible({"chosen", Labels{{"b", ""}}, {}, true}, {}, spec, {}), "");
  EXPECT_NE(why_ineligible({"other", Labels{{"b", ""}}, {}, true}, {}, spec, {}), "");
  EXPECT_NE(why_ineligible({"chosen", {}, {}, true}, {}, spec, {}), "");
}

TEST(PodObject, TakesNoNodeOrRankFromItsTemplate) {
  const Job job = job_with(R"({"placement": {"mode": "Order"}, "template": {"metadata": {
    "labels": {"deepscale.io/node-rank": "1", "team": "a"},
    "annotations": {"deepscale.io/node": "n7", "deepscale.io/rankings": "9"}}}})");
  const Json object = pod_object(job, {0, ""});
  const Pod pod = parse_pod(object);
  EXPECT_EQ(std::tuple(pod.node, pod.rank, pod.rankings), std::tuple("", -1, 0));
  EXPECT_EQ(text_at(object, "metadata.labels.team"), "a");
}

TEST(PodTemplate, ChoosesTheImageAndLeavesAUsersAlone) {
  const Json gpu =
      job_with(with_container(R"("resources": {"limits": {"nvidia.com/gpu": 2}})")).pod_template.spec;
  EXPECT_EQ(gpu["containers"][0]["image"], "cuda-image");
  EXPECT_THAT(gpu["containers"][0]["command"], Contains("--slots=2"));
  EXPECT_EQ(gpu["tolerations"][0]["key"], "nvidia.com/gpu");
  const Json own = job_with(with_container(R"("image": "mine")")).pod_template.spec;
  EXPECT_EQ(own["containers"][0]["image"], "mine");
  EXPECT_FALSE(own.contains("securityContext") || own["containers"][0].contains("securityContext"));
}

TEST(PodTemplate, MountsOnlyWhatIsMissing) {
  EXPECT_THAT(mount_paths(job_with("{}")),
              testing::ElementsAre("/workspace", "/dev/shm", "/etc/deepscale", "/var/run/deepscale"));
  const Job job = job_with(R"({"hostfilePath": "job/hostfile", "template": {"spec": {"containers": [
    {"volumeMounts": [{"name": "mine", "mountPath": "/dev/shm"}]}]}}})");
  EXPECT_THAT(mount_paths(job), testing::ElementsAre("/dev/shm", "/workspace", "/var/run/deepscale"));
  EXPECT_THAT(job.pod_template.spec["containers"][0]["command"],
              Contains("--hostfile=/workspace/job/hostfile"));
}

TEST(PodTemplate, PutsTheAgentAroundAUsersProgramAndAsksForNoMore) {
  const Job job = job_with(R"json({"train": null, "inputs": {"a": {"type": "string", "value": "$(A)"}},
    "template": {"spec": {"securityContext": {"runAsUser": 0}, "containers": [{"image": "mine", "command": ["run"],
      "args": ["$(A)"], "resources": {"limits": {"cpu": 2, "nvidia.com/gpu": 1}}}]}}})json");
  const Json& container = job.pod_template.spec["containers"][0];
  EXPECT_THAT(to_text(container["command"]), testing::EndsWith(R"json("--","run","$(A)"])json"));
  EXPECT_THAT(to_text(container["env"]), HasSubstr("$$(A)"));
  EXPECT_FALSE(container.contains("args") || container.contains("workingDir"));
  const Json& installer = job.pod_template.spec["initContainers"][0];
  EXPECT_EQ(installer["image"], "cpu-image");
  EXPECT_EQ(installer["resources"], Json::parse(R"({"limits": {"cpu": 2}})"));
  EXPECT_EQ(installer["securityContext"]["runAsNonRoot"], false);
}

TEST(PodTemplate, KnowsOneFolderByAnySpelling) {
  const std::string place = job_with("{}").pod_template.output_place;
  for (const char* same : {R"({"outputDir": "./runs//job/"})", R"({"outputDir": "/workspace/x/../runs/job"})",
                           R"({"volume": {"mountPath": "/data/"}})"}) {
    EXPECT_EQ(job_with(same).pod_template.output_place, place) << same;
  }
  EXPECT_NE(job_with(R"({"volume": {"claimName": "other"}})").pod_template.output_place, place);
}

TEST(Job, HasAProblemAndNeverThrows) {
  const std::pair<std::string, const char*> cases[] = {
      {R"({"outputDir": "../out"})", "spec.outputDir: /out is on no lasting volume"},
      {R"({"outputDir": "/dev/shm/out"})", "is on no lasting volume"},
      {R"({"hostfilePath": "/etc/hostfile"})", "would have to be mounted over /etc"},
      {R"({"hostfilePath": "/hostfile"})", "would have to be mounted over /"},
      {with_container(R"("env": {"A": "b"})"), "spec.template: a field has the wrong type"},
      {with_container(R"("securityContext": 4)"), "spec.template: a field has the wrong type"},
      {R"({"template": {"spec": {"affinity": []}}})", "spec.template: a field has the wrong type"},
      {R"({"template": {"spec": {"containers": [3]}}})", "containers[0]: must be a mapping"},
      {R"({"template": {"metadata": {"labels": [3]}}})", "labels: must be a mapping"},
  };
  for (const auto& [patch, problem] : cases)
    EXPECT_THAT(job_with(patch).problem, HasSubstr(problem)) << patch;
}

TEST(Pod, IsJudgedByItsTrainingContainer) {
  const auto running = [](const std::string& name) {
    return R"({"name": ")" + name + R"(", "state": {"running": {}}})";
  };
  const std::string killed =
      R"({"name": "main", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}})";
  const struct {
    std::string status;
    Pod::State state;
    const char* detail;
  } cases[] = {
      {"{}", Pod::State::kWaiting, ""},
      {R"({"podIP": "a", "containerStatuses": [)" + running("main") + "]}", Pod::State::kRunning, ""},
      {R"({"podIP": "a", "containerStatuses": [)" + running("proxy") + "]}", Pod::State::kWaiting, ""},
      {R"({"phase": "Running", "containerStatuses": [)" + running("proxy") + "," + killed + "]}",
       Pod::State::kEnded, "container main ended with code 137, OOMKilled"},
      {R"({"phase": "Failed", "initContainerStatuses": [{"name": "fetch", "state": {"terminated": {"exitCode": 2}}}]})",
       Pod::State::kEnded, "container fetch ended with code 2"},
      {R"({"phase": "Failed", "reason": "OutOfcpu", "message": "full"})", Pod::State::kRejected,
       "OutOfcpu: full"},
      {R"({"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "no"}}}]})",
       Pod::State::kWaiting, "ErrImagePull: no"},
  };
  for (const auto& each : cases) {
    const Pod pod = parse_pod(trim_pod(Json::parse(
        R"({"spec": {"containers": [{"name": "proxy"}, {"name": "main", "ports": [{"name": "deepscale"}]}]}, "status": )" +
        each.status + "}")));
    EXPECT_EQ(pod.state, each.state) << each.status;
    EXPECT_THAT(pod.detail, HasSubstr(each.detail));
  }
}

TEST(Pod, IsDisruptedOnlyWhileKubernetesSaysSo) {
  for (const bool is_true : {true, false}) {
    const Json condition = {{"type", "DisruptionTarget"}, {"status", is_true ? "True" : "False"}};
    EXPECT_EQ(parse_pod({{"status", {{"conditions", Json::array({condition})}}}}).is_disrupted, is_true);
  }
}

}  // namespace
}  // namespace deepscale::op
