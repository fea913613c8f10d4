#include "lib/placement/placement.h"

#include <gmock/gmock.h>

#include <set>

#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/placement/node_usage.h"

namespace deepscale {
namespace {

using testing::ElementsAre;
using Names = std::vector<std::string>;

Labels labelled(const std::string& prefix, Labels labels) {
  Labels result = {{"topology.kubernetes.io/zone", "z"}};
  for (auto& [key, value] : labels) result[prefix + key] = std::move(value);
  return result;
}

Labels aws(Labels labels) { return labelled("topology.k8s.aws/network-node-layer-", std::move(labels)); }

TEST(Topology, ReadsEveryScheme) {
  const Labels coreweave = {{"fabric", "a"}, {"superpod", "b"}, {"leafgroup", "c"}};
  const std::string oci = "oci.oraclecloud.com/rdma.";
  const std::string nvidia = "network.topology.nvidia.com/";
  const struct {
    Labels labels;
    const char* path;
    bool reaches_leaf;
  } cases[] = {
      {aws({{"1", "a"}, {"2", "b"}, {"3", "c"}}), "a b c", true},
      {aws({{"1", "a"}, {"2", "b"}, {"3", "c"}, {"4", "d"}}), "a b c d", true},
      {aws({{"1", "a"}, {"2", ""}, {"3", "c"}}), "a", false},
      {aws({{"3", "c"}}), "z", false},
      {labelled("cloud.google.com/gce-topology-", {{"block", "a"}, {"subblock", "b"}, {"host", "c"}}),
       "a b c", true},
      {labelled("backend.coreweave.cloud/", coreweave), "a b c", true},
      {labelled("ib.coreweave.cloud/", coreweave), "a b c", true},
      {labelled(oci, {{"hpc_island_id", "a"}, {"network_block_id", "b"}, {"local_block_id", "no-imds-data"}}),
       "a b", false},
      {labelled("fabric.topograph.run/tier-", {{"0", "c"}, {"1", "b"}, {"2", "a"}}), "a b c", true},
      {labelled("fabric.topograph.run/tier-", {{"0", "c"}, {"2", "a"}}), "a", false},
      {labelled(nvidia, {{"core", "a"}, {"spine", "b"}, {"leaf", "c"}}), "a b c", true},
      {labelled(nvidia, {{"datacenter", "a"}, {"spine", "b"}, {"block", "c"}}), "a b c", true},
      {labelled(nvidia, {{"spine", "b"}, {"leaf", "c"}}), "b c", true},
      {{}, "", false},
  };
  for (const auto& each : cases) {
    const Location location = locate({.labels = each.labels}, {});
    Names path;
    for (const Switch& step : location.path) path.push_back(step.name);
    EXPECT_EQ(join(path, " "), each.path);
    EXPECT_EQ(location.reaches_leaf, each.reaches_leaf) << each.path;
  }
}

TEST(Network, CountsTiersAmongMixedLabels) {
  const std::map<std::string, Labels> nodes = {
      {"three", aws({{"1", "a"}, {"2", "b"}, {"3", "c"}})},
      {"same leaf", aws({{"1", "a"}, {"2", "b"}, {"3", "c"}})},
      {"same spine", aws({{"1", "a"}, {"2", "b"}, {"3", "d"}})},
      {"leaf of the same name", aws({{"1", "a"}, {"2", "e"}, {"3", "c"}})},
      {"four", aws({{"1", "f"}, {"2", "b"}, {"3", "c"}, {"4", "d"}})},
      {"other scheme", labelled("cloud.google.com/gce-topology-", {{"block", "a"}})},
      {"zone", aws({})},
      {"same zone", aws({})},
      {"bare", {}},
      {"bare too", {}}};
  std::vector<Location> locations;
  locations.reserve(nodes.size());
  for (const auto& [name, labels] : nodes) locations.push_back(locate({name, labels}, {}));
  const Network network(locations);
  EXPECT_EQ(network.tiers("three", "same leaf"), 0);
  EXPECT_EQ(network.tiers("three", "same spine"), 1);
  EXPECT_EQ(network.tiers("three", "leaf of the same name"), 2);
  EXPECT_EQ(network.tiers("three", "four"), 4);
  EXPECT_EQ(network.tiers("three", "other scheme"), 4);
  EXPECT_EQ(network.tiers("zone", "same zone"), 3);
  EXPECT_EQ(network.tiers("bare", "bare too"), 4);
}

/// "Ab3" is node 3 of leaf b under spine A. A shorter name lacks labels.
Node node_named(const std::string& name) {
  Node node{name};
  Labels labels;
  if (name.size() > 1) labels["spine"] = name.substr(0, 1);
  if (name.size() > 2) labels["leaf"] = name.substr(1, 1);
  node.labels = labels;
  return node;
}

Location location_of(const std::string& name) { return locate(node_named(name), {"spine", "leaf"}); }

Network network_of(const Names& names) {
  std::vector<Location> locations;
  for (const std::string& name : names) locations.push_back(location_of(name));
  return Network(locations);
}

TEST(Traffic, JoinsContextGroupsAndClosesAnInterleavedPipeline) {
  std::multiset<std::tuple<Edge::Kind, int, int, double>> edges;
  for (const Edge& edge : traffic_of({2, 8, 2, 1, 2, 4}, 8, 0.5).edges) {
    if (edge.from == 1 || edge.from == 5) edges.emplace(edge.kind, edge.from, edge.to, edge.weight);
  }
  using enum Edge::Kind;
  EXPECT_EQ(edges, (decltype(edges){{kRing, 1, 2, 1},
                                    {kContext, 1, 0, 3},
                                    {kPipeline, 1, 5, 0.5},
                                    {kRing, 5, 6, 1},
                                    {kContext, 5, 4, 3},
                                    {kPipeline, 5, 1, 0.375}}));
}

Traffic grid(int stages, int ring, double weight = 0.25) { return traffic_of({ring, 8, stages}, 8, weight); }

TEST(Cost, CountsEdgesBetweenNodes) {
  const Names nodes = {"Aa1", "Aa2", "Ab1", "Ba1"};
  const struct {
    const char* name;
    Layout layout;
    int slots;
    double cost;
  } cases[] = {
      {"one ring", {4, 8, 1}, 8, 0 + 1 + 2 + 2},
      {"one ring, several ranks of it on each node", {32, 1, 1}, 8, 0 + 1 + 2 + 2},
      {"two rings, each there and back", {2, 8, 2}, 8, 0 + 2 * 2 + 0.25 * (1 + 2)},
      {"two stages on each node", {1, 4, 8}, 8, 0.25 * (0 + 1 + 2)},
      {"tensor groups of two nodes", {2, 16, 1}, 8, 10 * 2 * (0 + 2) + 2 * (1 + 2)},
  };
  for (const auto& each : cases) {
    const PlacementCost total =
        cost_of(network_of(nodes), traffic_of(each.layout, each.slots, 0.25).edges, nodes);
    EXPECT_EQ(total.cost, each.cost) << each.name;
    EXPECT_EQ(total.worst_tier, 2) << each.name;
  }
}

TEST(Placement, FollowsTheTraffic) {
  const Names two_leaves = {"Aa1", "Aa2", "Ab1", "Ab2"};
  const struct {
    const char* name;
    Names free;
    Traffic traffic;
    Names chosen;
  } cases[] = {
      {"too few", {"Aa1"}, grid(1, 2), {}},
      {"one node, where it breaks up the least", {"Aa1", "Aa2", "Ba1"}, grid(1, 1), {"Ba1"}},
      {"the leaf that just fits", {"Aa1", "Aa2", "Aa3", "Bb1", "Bb2"}, grid(1, 2), {"Bb1", "Bb2"}},
      {"leaves of one name are two", {"Aa1", "Ba1", "Bb1"}, grid(1, 2), {"Ba1", "Bb1"}},
      {"the rest goes where it just fits",
       {"Aa1", "Aa2", "Aa3", "Ab1", "Ab2", "Ac1"},
       grid(1, 4),
       {"Aa1", "Aa2", "Aa3", "Ac1"}},
      {"a leaf for each ring", two_leaves, grid(2, 2), two_leaves},
      {"a leaf for each heavy pipeline", two_leaves, grid(2, 2, 3), {"Aa1", "Ab1", "Aa2", "Ab2"}},
      {"a node is left out to keep rings whole", {"Aa1", "Aa2", "Aa3", "Ab1", "Ab2"}, grid(2, 2), two_leaves},
      {"a leaf for each tensor group", two_leaves, traffic_of({1, 16, 2}, 8, 3), two_leaves},
      {"no labels", {"3", "1", "2"}, grid(1, 2), {"1", "2"}},
      {"unknown nodes are far apart", {"1", "2", "Aa1", "Ab1"}, grid(1, 2), {"Aa1", "Ab1"}},
  };
  for (const auto& each : cases) {
    EXPECT_EQ(choose_nodes(network_of(each.free), each.traffic, {{{"", each.free}}}), each.chosen)
        << each.name;
  }
}

TEST(Placement, ReplacesANodeAtTheLeastCost) {
  const Network network = network_of({"Aa1", "Aa2", "Aa3", "Ab1", "Ab2", "Ab3", "Ab4", "Ba1"});
  const Vacancies gap{{{"", {"Ba1", "Aa3", "Ab3", "Ab4"}}}, {"Aa1", "Aa2", "", "Ab2"}};
  EXPECT_EQ(choose_nodes(network, grid(2, 2), gap)[2], "Ab3");
  EXPECT_EQ(choose_nodes(network, grid(2, 2, 3), gap)[2], "Aa3");
  EXPECT_EQ(choose_nodes(network, grid(2, 2), {gap.pools, gap.kept, "Ab4"})[2], "Ab4");
  EXPECT_EQ(choose_nodes(network, grid(2, 2), {gap.pools, gap.kept, "Ba1"})[2], "Ab3");
}

Names random_nodes(uint64_t stream, size_t count, const std::string& leaves) {
  Names names;
  while (names.size() < count) {
    const uint64_t bits = random_bits(stream, names.size());
    names.push_back({"AB"[bits % 2], leaves[bits / 2 % leaves.size()]});
    names.back() += std::to_string(names.size());
  }
  return names;
}

TEST(Placement, IsTheBestOfAllOrdersOnSmallClusters) {
  for (int round = 0; round < 12; ++round) {
    Names free = random_nodes(round, 7, "abc");
    const Network network = network_of(free);
    const Traffic traffic = grid(2 + round % 2, 3 - round % 2, 0.1 + round % 3);
    const double cost = cost_of(network, traffic.edges, choose_nodes(network, traffic, {{{"", free}}})).cost;
    std::ranges::sort(free);
    do {
      ASSERT_LE(cost, cost_of(network, traffic.edges, free).cost) << join(free, " ");
    } while (std::ranges::next_permutation(free).found);
  }
}

TEST(Placement, IsTheSameInAnyOrderAndAfterAnInterruption) {
  Names free = random_nodes(1, 100, "abcdefg");
  const Names chosen = choose_nodes(network_of(free), grid(4, 12), {{{"", free}}});
  EXPECT_EQ(std::set(chosen.begin(), chosen.end()).size(), 48);
  std::ranges::reverse(free);
  const Network network = network_of(free);
  EXPECT_EQ(choose_nodes(network, grid(4, 12), {{{"", free}}}), chosen);

  Names kept(chosen.begin(), chosen.begin() + 5);
  std::erase_if(free, [&](const std::string& name) { return std::ranges::count(kept, name) > 0; });
  kept.resize(48);
  EXPECT_EQ(choose_nodes(network, grid(4, 12), {{{"", free}}, kept}), chosen);
}

TEST(NodeUsage, KeepsAJobWithinOneDomain) {
  const Names names = {"Aa1", "Ab1", "Ba1", "Ba2", "Bb1", "Bb2", "1"};
  NodeUsage usage("spine");
  for (const std::string& name : names)
    usage.count(node_named(name), location_of(name), name == "Bb2" ? "cordoned" : "");
  EXPECT_THAT(choose_nodes(network_of(names), grid(1, 2), {usage.pools()}), ElementsAre("Ba1", "Ba2"));
  EXPECT_FALSE(usage.has_room_for(4));
  EXPECT_EQ(
      usage.shortage(4, "node", 8),
      "needs 4 nodes with 8 GPUs within one spine, 3 are free in the roomiest. Of the others: 1 cordoned; "
      "1 without that label");
}

}  // namespace
}  // namespace deepscale
