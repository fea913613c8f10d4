#include "cli/topo/job.h"

#include <algorithm>
#include <set>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/natural_order.h"
#include "lib/base/text.h"
#include "lib/job/spec.h"

namespace deepscale::topo {
namespace {

using Pods = std::vector<const Pod*>;

constexpr int kDefaultSlots = 8;
constexpr double kMostRanks = 1e7;

/// Keeps those that pass, unless none does. Returns whether any did.
template <typename Test>
bool narrow(Pods& pods, Test passes) {
  if (std::ranges::none_of(pods, passes)) return false;
  std::erase_if(pods, [&](const Pod* pod) { return !passes(pod); });
  return true;
}

void require_one(const Pods& pods, std::string Pod::* field, const std::string& name, const char* what,
                 const char* remedy) {
  std::set<std::string> values;
  for (const Pod* pod : pods) values.insert(pod->*field);
  if (values.size() < 2) return;
  throw InputError(formatted("{} matches the pods of several {}: {}. {}", name, what,
                             shorten(join({values.begin(), values.end()}, ", "), 200), remedy));
}

Pods matching_pods(const Snapshot& cluster, const std::string& name, const std::string& ns) {
  Pods pods;
  for (const Pod& pod : cluster.pods) {
    if (!pod.is_leaving && (ns.empty() || pod.ns == ns) && pod.name.starts_with(name)) pods.push_back(&pod);
  }
  if (pods.empty()) {
    throw InputError(
        formatted("no pod's name starts with {}{}. {}", name, ns.empty() ? "" : " in namespace " + ns,
                  cluster.pods.empty() ? "There are no pods at all; a saved file needs nodes,pods"
                                       : "A job that waits for nodes has no pods yet"));
  }
  if (!narrow(pods, [&](const Pod* pod) { return pod->job == name; })) {
    narrow(pods, [&](const Pod* pod) { return pod->name.starts_with(name + "-"); });
    // An MPI job's launcher holds no rank.
    narrow(pods,
           [&](const Pod* pod) { return pod->name.find("-launcher", name.size()) == std::string::npos; });
    if (pods.front()->job.empty()) {
      narrow(pods, [](const Pod* pod) { return !pod->is_over; });
      // bert-large-worker-0 is another job's than bert-worker-0.
      const auto dashes = [](const Pod* pod) { return std::ranges::count(pod->name, '-'); };
      const auto fewest = dashes(std::ranges::min(pods, {}, dashes));
      narrow(pods, [&](const Pod* pod) { return dashes(pod) == fewest; });
    }
  }
  require_one(pods, &Pod::ns, name, "namespaces", "Choose one with --namespace");
  require_one(pods, &Pod::job, name, "jobs", "Give the job's whole name");
  return pods;
}

/// Not `data`, which is stale once the job has been resized.
void fill_from_annotation(Degrees& degrees, const std::string& annotation) {
  const Json layout = Json::parse(annotation, nullptr, false);
  const auto fill = [&](std::optional<int>& degree, const char* key) {
    const int64_t value = integer_at(layout, key);
    if (!degree && value >= 1 && value <= kMostRanks) degree = static_cast<int>(value);
  };
  fill(degrees.tensor, "tensor");
  fill(degrees.pipeline, "pipeline");
  fill(degrees.context, "context");
  fill(degrees.virtual_stages, "virtualStages");
  fill(degrees.slots_per_node, "slotsPerNode");
  if (const double weight = number_at(layout, "pipelineWeight", -1);
      !degrees.pipeline_weight && weight >= 0) {
    degrees.pipeline_weight = weight;
  }
}

}  // namespace

std::string Shape::describe() const {
  return formatted("{}: tensor {}, pipeline {}, data {}{}", count_of(nodes(), "node"), layout.tensor,
                   layout.pipeline, layout.data,
                   layout.context > 1 ? formatted(", context {}", layout.context) : "");
}

Shape shape_of(const Degrees& degrees, std::optional<int> nodes) {
  const int tensor = degrees.tensor.value_or(1);
  const int pipeline = degrees.pipeline.value_or(1);
  const int context = degrees.context.value_or(1);
  const int slots = degrees.slots_per_node.value_or(kDefaultSlots);
  const double room = 1.0 * nodes.value_or(0) * slots;
  const int data = degrees.data.value_or(
      static_cast<int>(std::clamp(room / tensor / pipeline / context, 1.0, kMostRanks)));
  const double ranks = 1.0 * tensor * pipeline * context * data;
  const std::string product = formatted("-t {} x -p {} x -d {}{} is {:.0f} ranks", tensor, pipeline, data,
                                        context > 1 ? formatted(" x --cp-degree {}", context) : "", ranks);
  if (ranks > kMostRanks) throw InputError(product + ", more than any cluster holds. Check the degrees");
  if (nodes && ranks != room) {
    throw InputError(
        formatted("{}, but {} of {} hold {:.0f}. Correct the degrees, or the ranks on a node with -n",
                  product, count_of(*nodes, "pod"), slots, room));
  }
  if (static_cast<int>(ranks) % slots != 0) {
    throw InputError(
        formatted("{}, which do not fill nodes of {}. Correct the degrees, or the ranks on a node with -n",
                  product, slots));
  }
  return {{data, tensor, pipeline, 1, context, degrees.virtual_stages.value_or(1)},
          slots,
          degrees.pipeline_weight.value_or(PlacementSpec().pipeline_weight)};
}

Job find_job(const Snapshot& cluster, const std::string& name, const std::string& ns, Degrees degrees) {
  Pods pods = matching_pods(cluster, name, ns);
  const bool is_ours = !pods.front()->job.empty();
  const auto key = is_ours ? &Pod::rank : &Pod::name;
  std::ranges::sort(pods, [&](const Pod* a, const Pod* b) { return naturally_before(a->*key, b->*key); });
  Job job{is_ours ? pods.front()->job : name};
  for (const Pod* pod : pods) {
    if (is_ours && pod->rank.empty()) {
      job.spare_nodes.push_back(pod->node);
      continue;
    }
    if (!cluster.hosts.contains(pod->node)) {
      throw InputError(
          formatted("pod {} is on no node of the cluster. Try again when it is scheduled", pod->name));
    }
    job.nodes.push_back(pod->node);
    job.pods.push_back(pod->name);
  }
  Degrees own;
  fill_from_annotation(own, pods.back()->layout);
  const int64_t ranks = std::ssize(job.nodes) * own.slots_per_node.value_or(kDefaultSlots);
  const bool is_whole =
      pods.back()->rank == std::to_string(std::ssize(job.nodes) - 1) &&
      ranks % (int64_t{own.tensor.value_or(1)} * own.pipeline.value_or(1) * own.context.value_or(1)) == 0;
  if (is_ours && !is_whole) {
    throw InputError(
        formatted("some ranks of {0} have no pod yet. kubectl describe dsj {0} says why", job.name));
  }
  fill_from_annotation(degrees, pods.back()->layout);
  job.shape = shape_of(degrees, static_cast<int>(job.nodes.size()));
  return job;
}

}  // namespace deepscale::topo
