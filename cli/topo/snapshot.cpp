#include "cli/topo/snapshot.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/placement/marks.h"

namespace deepscale::topo {
namespace {

constexpr const char* kRemedy = "Save the output of: kubectl get nodes,pods -A -o json";

int whole_gpus(const Resources& resources) {
  const auto found = resources.find(kGpuResource);
  return found == resources.end() ? 0 : static_cast<int>(std::min(found->second / 1000, 1e6));
}

Pod read_pod(const Json& object) {
  const std::string phase = text_at(object, "status.phase");
  const auto comes_with_node = [](const Json& owner) {
    return text_at(owner, "kind") == "DaemonSet" || text_at(owner, "kind") == "Node";
  };
  return {.ns = text_at(object, "metadata.namespace", "default"),
          .name = text_at(object, "metadata.name"),
          .node = text_at(object, "spec.nodeName", entry_at(object, "metadata.annotations", kNodeAnnotation)),
          .requests = pod_requests(at_path(object, "spec")),
          .is_over = phase == "Succeeded" || phase == "Failed",
          .is_leaving = !at_path(object, "metadata.deletionTimestamp").is_null(),
          .is_daemon = std::ranges::any_of(at_path(object, "metadata.ownerReferences"), comes_with_node),
          .job = entry_at(object, "metadata.labels", kJobLabel),
          .rank = entry_at(object, "metadata.labels", kRankLabel),
          .layout = entry_at(object, "metadata.annotations", kLayoutAnnotation)};
}

class Reader {
 public:
  Reader(const std::vector<std::string>& levels, const std::string& source)
      : levels_(levels), source_(source) {}

  void add_document(const Json& document) {
    const std::string kind = text_at(document, "kind");
    const Json& items = document.is_array() ? document : at_path(document, "items");
    // kubectl writes a list's kind after its items, so YAML that is cut short lacks it.
    if (kind.empty() && !document.is_array()) {
      fail(items.is_array() ? "the list has no kind, so it may be cut short" : "is not a list of nodes");
    }
    if (!items.is_array()) add_object(document, kind);
    if (!items.is_array()) return;
    // The API server leaves the kind out of the items of a NodeList or a PodList.
    for (const Json& item : items)
      add_object(item, text_at(item, "kind", kind.substr(0, kind.rfind("List"))));
  }

  Snapshot finish() {
    if (hosts_.empty()) fail("has no nodes");
    for (const Pod& pod : pods_) {
      const auto host = hosts_.find(pod.node);
      if (host == hosts_.end() || pod.is_over) continue;
      add(host->second.used, pod.requests);
      if (!pod.is_daemon) host->second.workloads.push_back(pod.ns + "/" + pod.name);
    }
    std::vector<Location> locations;
    locations.reserve(hosts_.size());
    for (const auto& [name, host] : hosts_) locations.push_back(host.location);
    if (!levels_.empty() && std::ranges::all_of(locations, [](const auto& at) { return at.path.empty(); })) {
      throw InputError(formatted("--levels: no node has the label {}. Check its spelling", levels_.front()));
    }
    return {std::move(hosts_), std::move(pods_), Network(std::move(locations))};
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(formatted("{}: {}. {}", source_, cause, kRemedy));
  }

  void add_object(const Json& object, const std::string& kind) {
    ++objects_;
    if (kind.empty()) fail(formatted("item {} has no kind", objects_));
    if (kind != "Node" && !at_path(object, "status.allocatable").is_null()) {
      fail(formatted("item {} looks like a Node, but its kind is \"{}\"", objects_, kind));
    }
    if (kind != "Node" && kind != "Pod") return;
    const std::string name = text_at(object, "metadata.name");
    if (name.empty()) fail(formatted("item {} is a {} without a name", objects_, kind));
    if (kind == "Pod") pods_.push_back(read_pod(object));
    if (kind == "Node") add_node(object, name);
  }

  void add_node(const Json& object, const std::string& name) {
    for (const auto& [key, value] : at_path(object, "metadata.labels").items()) {
      if (value.is_string() || value.is_null()) continue;
      throw InputError(
          formatted("{}: the label {} of node {} is not text. Put it in quotes", source_, key, name));
    }
    Node node = parse_node(object);
    Location location = locate(node, levels_);
    if (!hosts_.try_emplace(name, Host{std::move(node), std::move(location)}).second) {
      fail(formatted("lists the node {} twice", name));
    }
  }

  const std::vector<std::string>& levels_;
  const std::string& source_;
  std::map<std::string, Host> hosts_;
  std::vector<Pod> pods_;
  int objects_ = 0;
};

}  // namespace

int Host::gpus() const { return whole_gpus(node.allocatable); }
int Host::used_gpus() const { return whole_gpus(used); }

Snapshot read_snapshot(const std::vector<Json>& documents, const std::vector<std::string>& levels,
                       const std::string& source) {
  Reader reader(levels, source);
  for (const Json& document : documents) reader.add_document(document);
  return reader.finish();
}

}  // namespace deepscale::topo
