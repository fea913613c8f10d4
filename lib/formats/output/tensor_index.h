#pragma once

// Where the parts of a checkpoint's tensors are. Each shard has an index of its own pieces, and the manifest
// only tells which shards to look in, in words that do not grow with the number of data-parallel ranks.

#include <map>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/model/box.h"

namespace deepscale {

/// One box of a tensor, stored as the tensor `key` of a shard.
struct Piece {
  std::string file;
  std::string key;
  Box box;
  std::string checksum;
};

/// Shards that hold equal, consecutive shares of a box's elements, in row-major order.
struct ShardRun {
  Box within;
  int64_t origin = 0;  ///< Where the first share begins. It and the last may reach beyond the box.
  int64_t share = 0;
  int64_t rank = 0;  ///< Of the first.
  int64_t stride = 0;
  int64_t count = 1;

  /// Those whose shares may overlap the box.
  std::vector<int64_t> ranks_near(const Box& box) const;

  bool operator==(const ShardRun&) const = default;
};

struct StoredTensor {
  std::string dtype;
  Shape shape;
  std::vector<Piece> pieces;   ///< In a shard's index, and in a manifest of version 1. They do not overlap.
  std::vector<ShardRun> runs;  ///< In a later manifest.

  /// Lengthens a run where it can, so ranks should come in rising order.
  void add(const ShardRun& run);
};

using TensorIndex = std::map<std::string, StoredTensor>;

Json index_json(const TensorIndex& index);
/// Throws Json::exception for a value of another shape.
TensorIndex index_in_json(const Json& tensors);

/// What is impossible about it, or "".
std::string fault_in(const TensorIndex& index);

}  // namespace deepscale
