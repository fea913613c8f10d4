#include "lib/training/host_group.h"

#include <algorithm>
#include <ranges>

#include "lib/base/text.h"
#include "lib/model/box.h"

namespace deepscale {
namespace {

constexpr int64_t kNodesBelow = 8;

std::string packed(const std::vector<double>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)};
}

std::vector<double> unpacked(std::string_view text) {
  std::vector<double> values(text.size() / sizeof(double));
  std::ranges::copy(text.substr(0, values.size() * sizeof(double)), reinterpret_cast<char*>(values.data()));
  return values;
}

std::string with_size(const std::string& text) { return packed({static_cast<double>(text.size())}) + text; }

std::string end_to_end(const std::vector<std::string>& parts) { return join(parts, ""); }

std::vector<std::string> taken_apart(std::string_view all) {
  std::vector<std::string> texts;
  while (!all.empty()) {
    const auto size = static_cast<size_t>(unpacked(all.substr(0, sizeof(double))).at(0));
    texts.emplace_back(all.substr(sizeof(double), size));
    all.remove_prefix(sizeof(double) + texts.back().size());
  }
  return texts;
}

}  // namespace

TreePlace place_in_tree(int rank, int ranks, int ranks_per_node) {
  const int node = rank / ranks_per_node;
  if (rank % ranks_per_node != 0) return {node * ranks_per_node};
  TreePlace place;
  const auto branch = [](const Range& nodes, int64_t index) {
    const Range share = share_of(nodes.size() - 1, kNodesBelow, index);
    return Range{nodes.begin + 1 + share.begin, nodes.begin + 1 + share.end};
  };
  Range nodes{0, (ranks + ranks_per_node - 1) / ranks_per_node};
  while (nodes.begin != node) {
    place.parent = static_cast<int>(nodes.begin) * ranks_per_node;
    int64_t index = 0;
    while (!branch(nodes, index).contains(node)) ++index;
    nodes = branch(nodes, index);
  }
  for (int other = rank + 1; other < std::min(ranks, rank + ranks_per_node); ++other)
    place.children.push_back(other);
  for (int64_t index = 0; index < std::min(kNodesBelow, nodes.size() - 1); ++index)
    place.children.push_back(static_cast<int>(branch(nodes, index).begin) * ranks_per_node);
  return place;
}

std::string HostGroup::reduce(std::string own, const Merge& merge) const {
  if (!place_.children.empty()) {
    std::vector<std::string> parts;
    parts.push_back(std::move(own));
    for (const int child : place_.children) parts.push_back(links_->receive(child));
    own = merge(parts);
  }
  if (rank_ == 0) return own;
  links_->send(place_.parent, own);
  return "";
}

std::string HostGroup::broadcast(std::string text) const {
  if (rank_ != 0) text = links_->receive(place_.parent);
  // Other nodes first, since they have further to pass it on.
  for (const int child : place_.children | std::views::reverse) links_->send(child, text);
  return text;
}

std::vector<std::string> HostGroup::gather(const std::string& text) const {
  return taken_apart(reduce(with_size(text), end_to_end));
}

std::string HostGroup::text_of_rank_0(std::string text) const {
  return first_text(rank_ == 0 ? std::move(text) : "");
}

std::string HostGroup::first_text(std::string text) const {
  return all_reduce(std::move(text), [](const std::vector<std::string>& parts) {
    const auto found = std::ranges::find_if_not(parts, &std::string::empty);
    return found == parts.end() ? "" : *found;
  });
}

std::vector<double> HostGroup::sum_and_max(const std::vector<double>& values, size_t sums) const {
  return unpacked(all_reduce(packed(values), [&](const std::vector<std::string>& parts) {
    std::vector<double> all = values;
    for (const std::string& part : parts | std::views::drop(1)) {
      const std::vector<double> added = unpacked(part);
      for (size_t i = 0; i < all.size(); ++i)
        all[i] = i < sums ? all[i] + added.at(i) : std::max(all[i], added.at(i));
    }
    return packed(all);
  }));
}

void HostGroup::merge_bits(std::span<std::byte> bytes) const {
  const std::span own(reinterpret_cast<char*>(bytes.data()), bytes.size());
  const std::string merged = all_reduce({own.begin(), own.end()}, [](const std::vector<std::string>& parts) {
    std::string all = parts.front();
    for (const std::string& part : parts | std::views::drop(1))
      std::ranges::transform(all, part, all.begin(), std::bit_or<char>());
    return all;
  });
  merged.copy(own.data(), own.size());
}

std::vector<std::string> HostGroup::all_gather_values(const std::string& text) const {
  return taken_apart(all_reduce(with_size(text), end_to_end));
}

std::vector<std::vector<double>> HostGroup::all_gather_values(const std::vector<double>& values) const {
  std::vector<std::vector<double>> all;
  std::ranges::transform(all_gather_values(packed(values)), std::back_inserter(all), unpacked);
  return all;
}

}  // namespace deepscale
