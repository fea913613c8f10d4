#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace deepscale {

/// A rank's neighbours in the tree over a group. The ranks below each have the numbers that follow its own.
struct TreePlace {
  int parent = -1;
  std::vector<int> children;  ///< In rising order.
};

/// A node's first rank has the node's others below it, and the first ranks of up to eight more nodes.
TreePlace place_in_tree(int rank, int ranks, int ranks_per_node);

/// Ranks that exchange values on the host, along a tree. All must make the same calls in the same order, from
/// one thread at a time. Copies share their connections.
class HostGroup {
 public:
  /// Joins the texts of consecutive runs of ranks, which it gets in order.
  using Merge = std::function<std::string(const std::vector<std::string>&)>;

  /// Carries texts between a rank and its neighbours, which are given by their ranks.
  class Links {
   public:
    virtual ~Links() = default;
    virtual void send(int to, std::string_view text) = 0;
    virtual std::string receive(int from) = 0;
  };

  /// A group of one.
  HostGroup() = default;
  HostGroup(int rank, int size, TreePlace place, std::shared_ptr<Links> links)
      : rank_(rank), size_(size), place_(std::move(place)), links_(std::move(links)) {}

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Rank 0 gets the result. The others get nothing, and wait only for those below them.
  std::string reduce(std::string own, const Merge& merge) const;
  /// Rank 0's text. That rank waits for no other.
  std::string broadcast(std::string text) const;
  /// Every rank's text, in rank order, on rank 0 alone.
  std::vector<std::string> gather(const std::string& text) const;

  // These return once all ranks have called them.

  std::string all_reduce(std::string own, const Merge& merge) const {
    return broadcast(reduce(std::move(own), merge));
  }
  void barrier() const { text_of_rank_0(""); }
  std::string text_of_rank_0(std::string text) const;
  int64_t value_of_rank_0(int64_t value) const { return std::stoll(text_of_rank_0(std::to_string(value))); }
  /// That of the lowest rank that has one.
  std::string first_text(std::string text) const;

  /// Adds up the first `sums` of the values, in a fixed order, and takes the highest of each of the rest.
  std::vector<double> sum_and_max(const std::vector<double>& values, size_t sums) const;
  double sum(double value) const { return sum_and_max({value}, 1)[0]; }
  double max(double value) const { return sum_and_max({value}, 0)[0]; }
  double min(double value) const { return -max(-value); }
  /// Sets each bit that is set on any rank.
  void merge_bits(std::span<std::byte> bytes) const;

  /// Every rank's, in rank order. What each rank receives grows with the group, so they are not for each
  /// step.
  std::vector<std::string> all_gather_values(const std::string& text) const;
  std::vector<std::vector<double>> all_gather_values(const std::vector<double>& values) const;

 private:
  int rank_ = 0;
  int size_ = 1;
  TreePlace place_;
  std::shared_ptr<Links> links_;
};

}  // namespace deepscale
