#include <gmock/gmock.h>

#include "lib/placement/node.h"

namespace deepscale {
namespace {

TEST(Quantity, IsReadInThousandths) {
  const std::pair<Json, std::optional<double>> cases[] = {{"250m", 250},
                                                          {2, 2000},
                                                          {0.1, 100},
                                                          {"1.5", 1500},
                                                          {"2k", 2e6},
                                                          {"1Ki", 1024e3},
                                                          {"1Gi", 1073741824e3},
                                                          {"1e3", 1e6},
                                                          {"1E", 1e21},
                                                          {"100u", 1},
                                                          {"1KB", {}},
                                                          {"", {}},
                                                          {"-1", {}},
                                                          {true, {}}};
  for (const auto& [quantity, amount] : cases) EXPECT_EQ(parse_quantity(quantity), amount) << quantity;
}

TEST(PodRequests, AreCountedAsTheSchedulerDoes) {
  const Resources requests = pod_requests(Json::parse(R"({
    "initContainers": [{"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}}},
                       {"resources": {"requests": {"cpu": 1, "memory": 50}}}],
    "containers": [{"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 9, "nvidia.com/gpu": 8}}},
                   {"resources": {"requests": {"memory": 10}}}],
    "overhead": {"cpu": "100m"}})"));
  EXPECT_EQ(requests,
            (Resources{{"cpu", 3100}, {"memory", 50000}, {"nvidia.com/gpu", 8000}, {"pods", 1000}}));
}

TEST(PodRequests, AreThePodsOwnLimitsWhereNothingIsRequested) {
  const Resources requests = pod_requests(Json::parse(R"({
    "resources": {"limits": {"cpu": 8, "memory": 50}},
    "containers": [{"resources": {"requests": {"cpu": 2}}}]})"));
  EXPECT_EQ(requests, (Resources{{"cpu", 2000}, {"memory", 50000}, {"pods", 1000}}));
}

TEST(PackedLabels, TellKeysFromValuesAndEmptyFromAbsent) {
  const PackedLabels labels = Labels{{"b", "c"}, {"a", "b"}, {"ab", ""}};
  const std::pair<const char*, std::optional<std::string_view>> cases[] = {
      {"a", "b"}, {"ab", ""}, {"b", "c"}, {"", {}}, {"aa", {}}, {"bc", {}}, {"c", {}}};
  for (const auto& [key, value] : cases) EXPECT_EQ(labels.find(key), value) << key;
  EXPECT_FALSE(PackedLabels().contains(""));
}

TEST(Eligibility, FollowsTheScheduler) {
  const auto affinity = [](const std::string& terms) {
    return R"({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [)" +
           terms + "]}}}}";
  };
  const auto expression = [](const std::string& text) { return R"({"matchExpressions": [{)" + text + "}]}"; };
  const std::string tainted = R"({"spec": {"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}})";
  const std::string no_affinity = "not matching the node affinity";
  const struct {
    std::string node_patch, pod, reason;
  } cases[] = {
      {"{}", "{}", ""},
      {R"({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})", "{}", "not ready"},
      {R"({"spec": {"unschedulable": true}})", "{}", "cordoned"},
      {tainted, "{}", "with the taint k"},
      {tainted, R"({"tolerations": [{"key": "k", "value": "v"}]})", ""},
      {tainted, R"({"tolerations": [{"key": "k", "value": "w"}]})", "with the taint k"},
      {tainted, R"({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]})", "with the taint k"},
      {tainted, R"({"tolerations": [{"operator": "Exists"}]})", ""},
      {R"({"spec": {"taints": [{"key": "k", "effect": "PreferNoSchedule"}]}})", "{}", ""},
      {"{}", R"({"nodeSelector": {"a.b/size": "8"}})", ""},
      {"{}", R"({"nodeSelector": {"a.b/size": "4"}})", "not matching the nodeSelector"},
      {"{}", affinity(expression(R"("key": "a.b/size", "operator": "In", "values": ["4", "8"])")), ""},
      {"{}", affinity(expression(R"("key": "a.b/size", "operator": "NotIn", "values": ["8"])")), no_affinity},
      {"{}", affinity(expression(R"("key": "x", "operator": "NotIn", "values": ["8"])")), ""},
      {"{}", affinity(expression(R"("key": "a.b/size", "operator": "Gt", "values": ["10"])")), no_affinity},
      {"{}", affinity(expression(R"("key": "a.b/size", "operator": "Lt", "values": ["10"])")), ""},
      {"{}", affinity(expression(R"("key": "a.b/size", "operator": "DoesNotExist")")), no_affinity},
      {"{}",
       affinity(R"({}, {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]})"), ""},
      {"{}", affinity("{}"), no_affinity},
      {"{}", R"({"containers": [{"resources": {"requests": {"cpu": 3}}}]})", ""},
      {"{}", R"({"containers": [{"resources": {"requests": {"cpu": "3001m"}}}]})",
       "with too little free cpu"},
      {"{}", R"({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]})",
       "with too little free nvidia.com/gpu"},
  };
  for (const auto& each : cases) {
    Json node = Json::parse(R"({"metadata": {"name": "n", "labels": {"a.b/size": "8"}},
      "status": {"allocatable": {"cpu": "4", "pods": "10"}, "conditions": [{"type": "Ready", "status": "True"}]}})");
    node.merge_patch(Json::parse(each.node_patch));
    const Json pod = Json::parse(each.pod);
    EXPECT_EQ(why_ineligible(parse_node(node), {{"cpu", 1000}}, pod, pod_requests(pod)), each.reason)
        << each.pod;
  }
}

}  // namespace
}  // namespace deepscale
