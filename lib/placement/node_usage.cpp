#include "lib/placement/node_usage.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {

void NodeUsage::count(const Node& node, const Location& location, const std::string& objection) {
  const std::string pool = within_.empty() ? "" : domain_at(node, location, within_);
  if (!objection.empty()) {
    ++objections_[objection];
  } else if (!within_.empty() && pool.empty()) {
    ++objections_["without that label"];
  } else if (!home_.empty() && pool != home_) {
    ++objections_["outside " + home_];
  } else {
    pools_[pool].push_back(node.name);
  }
}

size_t NodeUsage::largest_pool() const {
  size_t largest = 0;
  for (const auto& [name, pool] : pools_) largest = std::max(largest, pool.size());
  return largest;
}

std::string NodeUsage::shortage(size_t wanted, std::string_view noun, int gpus_per_node) const {
  std::string text = "needs " + count_of(static_cast<int64_t>(wanted), noun);
  if (gpus_per_node > 0) text += " with " + count_of(gpus_per_node, "GPU");
  if (!within_.empty()) text += " within one " + within_;
  const size_t free = largest_pool();
  text += formatted(", {} {} free{}", free, free == 1 ? "is" : "are",
                    pools_.size() > 1 ? " in the roomiest" : "");
  std::vector<std::string> others;
  others.reserve(objections_.size());
  for (const auto& [objection, nodes] : objections_) others.push_back(formatted("{} {}", nodes, objection));
  return others.empty() ? text : text + ". Of the others: " + join(others, "; ");
}

}  // namespace deepscale
