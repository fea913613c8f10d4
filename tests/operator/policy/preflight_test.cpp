#include "operator/policy/preflight.h"

#include <gmock/gmock.h>

#include "tests/support/sample_job.h"

namespace deepscale::op {
namespace {

using testing::HasSubstr;

/// A job of 8B on two nodes of 8 GPUs, and the operator's decisions about it.
struct Planned {
  explicit Planned(const std::string& patch, std::initializer_list<const char*> types = {"p5.48xlarge"}) {
    for (const char* type : types) add_node(type);
    job.object =
        sample_job(R"({"train": {"model": "8B", "globalBatchSize": 96, "data": {"sequenceLength": 2048}},
      "template": {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 8}}}]}}})");
    edit(patch);
  }

  void add_node(const char* type) {
    const std::string name = "n" + std::to_string(nodes.size());
    nodes[name].node = {.name = name,
                        .labels = Labels{{"node.kubernetes.io/instance-type", type}},
                        .ready = true,
                        .allocatable = {{"nvidia.com/gpu", 8000}, {"pods", 1000}}};
    nodes[name].gpus = planner::hardware_of(nodes[name].node.labels);
  }

  /// Reads the job afresh, as a successor would, and plans it if that is due.
  void edit(const std::string& patch) {
    job.object["spec"].merge_patch(Json::parse(patch));
    job = read_job(job.object, {"cpu-image", "cuda-image"});
    if (!needs_plan(job, nodes)) return;
    decision = preflight({.now = now,
                          .job = job,
                          .nodes = nodes,
                          .output_volume = VolumeAccess::kShared,
                          .refusal = refusal,
                          .reader = reader});
    job.object["status"] = to_json(decision.status);
    job = read_job(job.object, job.defaults);
  }

  void start() {
    job.object["status"].update({{"phase", "Running"}, {"attempt", 1}});
    edit("{}");
  }

  void hear(const char* report) {
    reader = {now, true, Json::parse(report)};
    edit("{}");
  }

  std::string outcome() const {
    const JobStatus& status = job.status;
    if (status.phase == Phase::kFailed) return "failed: " + status.message;
    if (!job.is_planned) return "waits: " + status.message;
    return status.plan->warning.empty() ? "starts" : "warns: " + status.plan->warning;
  }

  Time now{Seconds(1000)};
  NodeTable nodes;
  Job job;
  Decision decision;
  std::optional<Refusal> refusal;
  std::optional<ModelReader> reader;
};

constexpr const char* kAuto = R"({"parallelism": {"auto": true}})";

TEST(Preflight, RefusesOnlyWhatItIsSureOf) {
  const struct {
    const char* patch;
    const char* type;
    const char* outcome;
  } cases[] = {
      {R"({"train": {"zero": {"stage": 2}}})", "p5.48xlarge", "starts"},
      {"{}", "p5.48xlarge",
       "failed: spec.train: weights, gradients and optimizer need 134.6 GiB on a rank, and each H100 has "
       "80.0 GiB. "
       "This fits: parallelism: {tensor: "},
      {R"({"train": {"zero": {"stage": 2}, "data": {"sequenceLength": 65536}}})", "p5.48xlarge",
       "warns: may run out of memory"},
      {R"({"train": {"zero": {"stage": 2}, "data": {"sequenceLength": 2000000}}})", "p5.48xlarge",
       "failed: spec.train.data.sequenceLength: a micro-batch of 1 by 2000000 tokens needs"},
      {R"({"train": {"zero": {"stage": 2}, "globalBatchSize": 16000, "microBatchSize": 1000}})",
       "p5.48xlarge", "failed: spec.train.microBatchSize: a micro-batch of 1000 by 2048 tokens needs"},
      {R"({"train": {"zero": {"stage": 2}, "globalBatchSize": 16000000, "data": {"sequenceLength": null}},
           "template": {"spec": {"nodeSelector": {"node.kubernetes.io/instance-type": "p5.48xlarge"},
             "containers": [{"resources": {"limits": {"nvidia.com/gpu": 8, "memory": "200Gi"}}}]}}})",
       "p5.48xlarge", "failed: spec.train.globalBatchSize: 16000000 sequences of 2048 tokens take"},
      {R"({"train": {"model": "405B", "zero": {"stage": 3, "offloadOptimizer": true}}})", "p5.48xlarge",
       "failed: spec.train.zero: what is offloaded needs"},
      {R"({"parallelism": {"tensor": 16}})", "p5.48xlarge",
       "failed: spec.parallelism.tensor: 16 does not divide"},
      {R"({"deepspeedConfig": {"path": "zero3.json"}})", "p5.48xlarge", "starts"},
      {"{}", "unheard-of", "starts"},
      {kAuto, "unheard-of", "failed: spec.parallelism.auto: the nodes' labels do not tell their GPUs"},
      {R"({"parallelism": {"auto": true}, "deepspeedConfig": {"path": "zero3.json"}})", "p5.48xlarge",
       "failed: spec.parallelism.auto: a DeepSpeed config"},
      {R"({"parallelism": {"auto": true}, "nodes": 37})", "p5.48xlarge",
       "failed: spec.parallelism.auto: no layout"},
      {R"({"template": {"spec": {"containers": [{"resources": {"limits": {"memory": "64Gi"}}}]}}})",
       "p5.48xlarge",
       "failed: spec.train: weights, gradients and optimizer need 119.7 GiB on a rank, and a rank's share"}};
  for (const auto& each : cases)
    EXPECT_THAT(Planned(each.patch, {each.type}).outcome(), testing::StartsWith(each.outcome)) << each.patch;
}

TEST(Preflight, WarnsWhereOnlySomeNodesAreTooSmall) {
  const Planned planned(R"({"train": {"zero": {"stage": 1}}})", {"p4d.24xlarge", "p5.48xlarge"});
  EXPECT_THAT(planned.outcome(), HasSubstr("warns: some of its nodes are too small"));
  EXPECT_TRUE(planned.decision.events.at(0).reason.is_warning);
}

TEST(Preflight, ChecksAgainWhenTheFirstNodeComes) {
  Planned planned("{}", {});
  Planned automatic(kAuto, {});
  EXPECT_EQ(planned.outcome(), "starts");
  EXPECT_THAT(automatic.outcome(), HasSubstr("waits: parallelism.auto needs to know the hardware"));
  for (Planned* each : {&planned, &automatic}) {
    each->add_node("p5.48xlarge");
    each->edit("{}");
  }
  EXPECT_THAT(planned.outcome(), HasSubstr("failed"));
  EXPECT_EQ(automatic.outcome(), "starts");
}

TEST(Preflight, CountsOnANodeThatIsOutOfServiceForNow) {
  Planned planned(R"({"suspend": true, "train": {"zero": {"stage": 1}}})", {"p4d.24xlarge", "p5.48xlarge"});
  Node& large = planned.nodes["n1"].node;
  large.cordoned = true;
  large.taints = {{.key = "node.kubernetes.io/unschedulable", .effect = "NoSchedule"}};
  planned.edit(R"({"suspend": false})");
  EXPECT_THAT(planned.outcome(), HasSubstr("warns: some of its nodes are too small"));
}

TEST(Preflight, DoesNotHoldAJobWithAClaimedGpuToTheHostsMemory) {
  const Planned planned(R"({"template": {"spec": {"containers": [
      {"image": "mine", "resources": {"limits": {"memory": "8Gi"}, "claims": [{"name": "gpu"}]}}]}}})");
  EXPECT_EQ(planned.outcome(), "starts");
}

TEST(Preflight, TakesTheTrainersSequenceLengthWhereTheJobGivesNone) {
  const auto plan_for = [](const std::string& length) {
    const Planned planned(R"({"nodes": 4, "parallelism": {"tensor": 8, "pipeline": 2},
        "train": {"model": "llama-3.1-8b", "data": {"sequenceLength": )" +
                          length + "}}}");
    return to_json(planned.job.status.plan.value());
  };
  EXPECT_EQ(plan_for("null"), plan_for("2048"));
}

TEST(Preflight, ChoosesForTheEarlierHardwareWhileThereAreNoNodes) {
  Planned planned(R"({"parallelism": {"auto": true}, "train": {"zero": {"stage": 1}, "microBatchSize": 2}})");
  planned.start();
  planned.nodes.clear();
  planned.edit(R"({"nodes": 48})");
  EXPECT_EQ(planned.job.problem, "");
  EXPECT_EQ(planned.job.spec.layout.ranks(), 48 * 8);
}

TEST(Preflight, KeepsAChoiceUntilAnotherSizeBreaksIt) {
  Planned planned(R"({"parallelism": {"auto": true}, "train": {"zero": {"stage": 1}, "microBatchSize": 2}})");
  const planner::Choice choice = planned.job.status.plan.value().choice.value();
  const std::string pods = planned.job.pod_template.hash;
  EXPECT_EQ(planned.job.spec.layout.ranks(), 16);
  EXPECT_TRUE(choice.zero_stage == 1 && choice.micro_batch_size == 2);
  EXPECT_THAT(to_text(planned.job.pod_template.spec), testing::Not(HasSubstr("auto\\\"")));
  planned.start();

  planned.edit(R"({"nodes": 6})");
  EXPECT_EQ(planned.job.status.plan.value().choice, choice);
  EXPECT_EQ(planned.job.pod_template.hash, pods);
  planned.edit(R"({"nodes": 48})");
  EXPECT_NE(planned.job.status.plan.value().choice, choice);
  EXPECT_NE(planned.job.pod_template.hash, pods);
  EXPECT_EQ(planned.job.status.phase, Phase::kRunning);
}

TEST(Preflight, ChoosesAContextForLongSequencesAndKeepsItInTheStatus) {
  const Planned planned(R"({"nodes": 8, "parallelism": {"auto": true},
      "train": {"model": "8B", "globalBatchSize": 2, "data": {"sequenceLength": 131072}}})");
  EXPECT_GT(planned.job.spec.layout.context, 1);
  EXPECT_EQ(planned.job.spec.layout.ranks(), 64);
  const PlanStatus& plan = planned.job.status.plan.value();
  EXPECT_EQ(parse_plan_status(to_json(plan)).choice, plan.choice);
}

TEST(Preflight, NeitherShrinksNorIsEditedBelowWhatHoldsTheStates) {
  Planned planned(R"({"nodes": 4, "minNodes": 1, "train": {"model": "70B", "zero": {"stage": 3}}})");
  EXPECT_EQ(planned.job.spec.min_nodes, 2);
  planned.start();
  planned.edit(R"({"nodes": 1})");
  EXPECT_THAT(planned.job.problem, HasSubstr("need 147.8 GiB"));
  EXPECT_FALSE(planned.job.status.is_finished());
  planned.edit(R"({"nodes": 3})");
  EXPECT_TRUE(planned.job.problem.empty() && planned.job.is_planned);
}

TEST(Preflight, DerivesThePipelineWeightUnlessItIsGiven) {
  const std::string split = R"({"nodes": 4, "parallelism": {"tensor": 8, "pipeline": 2})";
  // 48 micro-batches of 2048 * 4096 * 2 bytes, both ways, over twice half of a stage's fp32 gradients.
  EXPECT_EQ(Planned(split + "}").job.spec.placement.pipeline_weight, 0.1);
  EXPECT_EQ(Planned(split + R"(, "placement": {"pipelineWeight": 0.25}})").job.spec.placement.pipeline_weight,
            0.25);
}

constexpr const char* kOnVolume = R"({"train": {"model": "models/mine"}})";
constexpr const char* kAutoOnVolume = R"({"parallelism": {"auto": true}, "train": {"model": "models/mine"}})";

TEST(Preflight, ReadsAModelOnTheVolumeOnce) {
  Planned planned(kAutoOnVolume);
  EXPECT_TRUE(planned.decision.objects.create_reader);
  const Json pod = reader_object(planned.job);
  EXPECT_EQ(pod["spec"]["containers"][0]["image"], "cpu-image");
  EXPECT_FALSE(pod_requests(pod["spec"]).contains(kGpuResource) ||
               pod["metadata"]["labels"].contains(kJobLabel));
  planned.hear(R"({"model": {"model_type": "llama"}, "sequenceLength": 2048})");
  EXPECT_EQ(planned.outcome(), "starts");
  planned.reader.reset();
  planned.edit(R"({"nodes": 3})");
  EXPECT_EQ(planned.outcome(), "starts");
  EXPECT_EQ(planned.job.spec.layout.ranks(), 24);
}

TEST(Preflight, NeitherBindsTheOutputNorFailsAJobForAModelOnItsNodes) {
  Planned planned(
      R"({"train": {"model": "/disk/mine", "data": {"path": "/disk/a.txt"}}, "template": {"spec": {
      "volumes": [{"name": "disk", "hostPath": {"path": "/disk"}}],
      "containers": [{"volumeMounts": [{"name": "disk", "mountPath": "/disk"}]}]}}})");
  const std::string pod = to_text(reader_object(planned.job));
  EXPECT_THAT(pod, testing::AllOf(HasSubstr("hostPath"), testing::Not(HasSubstr("deepscale-volume"))));
  EXPECT_THAT(to_text(reader_object(Planned(kOnVolume).job)), HasSubstr("persistentVolumeClaim"));
  planned.hear(R"({"error": "no folder"})");
  EXPECT_THAT(planned.outcome(), testing::StartsWith("warns: its memory is not checked"));
}

TEST(Preflight, FailsAJobForTheHubsRefusalButNotForItsSilence) {
  const std::string job = R"({"train": {"model": "hf://mill/rye"},
      "template": {"spec": {"containers": [{"envFrom": [{"secretRef": {"name": "hub-token"}}]}]}}})";
  EXPECT_THAT(to_text(reader_object(Planned(job).job)), HasSubstr("hub-token"));
  for (const auto& [report, outcome] :
       {std::pair{R"({"error": "is gated", "isRefused": true})", "failed: is gated"},
        {R"({"error": "no route"})", "warns: its memory is not checked"}}) {
    Planned planned(job);
    planned.hear(report);
    EXPECT_THAT(planned.outcome(), testing::StartsWith(outcome));
  }
}

TEST(Preflight, SendsNoReaderAheadOfAnInitContainer) {
  const Planned planned(
      R"({"train": {"model": "models/mine"}, "template": {"spec": {"initContainers": [{"name": "fetch"}]}}})");
  EXPECT_FALSE(planned.decision.objects.create_reader);
  EXPECT_THAT(planned.outcome(), testing::StartsWith("warns: its memory is not checked"));
}

TEST(Preflight, GoesOnWithoutTheReaderUnlessItMustChoose) {
  const struct {
    std::function<void(Planned&)> happen;
    const char* plain;
    const char* automatic;
  } cases[] = {{[](Planned& it) { it.hear(R"({"error": "no config.json"})"); }, "failed: no config.json",
                "failed: no config.json"},
               {[](Planned& it) { it.hear("null"); }, "warns: its memory is not checked",
                "failed: spec.parallelism.auto needs"},
               {[](Planned& it) { it.reader = {it.now}; }, "waits: reading", "waits: reading"},
               {[](Planned& it) { it.reader = {it.now - Seconds(200)}; }, "warns", "waits: reading"},
               {[](Planned& it) { it.reader = {.created = it.now - Seconds(11), .detail = "no such image"}; },
                "warns", "waits: reading"},
               {[](Planned& it) { it.refusal = {false, "quota", it.now}; }, "warns", "waits: reading"},
               {[](Planned& it) {
                  it.edit(R"({"template": {"spec": {"initContainers": [{"name": "fetch"}]}}})");
                  it.hear(R"({"error": "no folder"})");
                },
                "warns", "failed: spec.parallelism.auto needs"}};
  for (const auto& each : cases) {
    for (const auto& [patch, outcome] : {std::pair{kOnVolume, each.plain}, {kAutoOnVolume, each.automatic}}) {
      Planned planned(patch);
      each.happen(planned);
      planned.edit("{}");
      EXPECT_THAT(planned.outcome(), testing::StartsWith(outcome));
    }
  }
}

TEST(Preflight, PointsOutALongWarmUpOnce) {
  Planned planned(R"({"train": {"zero": {"stage": 2}, "optimizer": {"warmupSteps": 2000}}})");
  EXPECT_EQ(std::ranges::count(planned.decision.events, reasons::kLongWarmup, &Event::reason), 1);
  planned.edit(R"({"nodes": 3})");
  EXPECT_EQ(std::ranges::count(planned.decision.events, reasons::kLongWarmup, &Event::reason), 0);
}

}  // namespace
}  // namespace deepscale::op
