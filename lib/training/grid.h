#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace deepscale {

/// How a job's ranks share the work.
struct Layout {
  int data = 1;  ///< The groups of ranks that get different samples.
  int tensor = 1;
  int pipeline = 1;
  int expert = 1;          ///< Experts are spread over so many of the `replicas`.
  int context = 1;         ///< The tensor groups that share each sequence.
  int virtual_stages = 1;  ///< The chunks of layers on each stage.

  /// The ranks that hold the same weights, and that ZeRO shards over.
  constexpr int replicas() const { return data * context; }
  constexpr int ranks() const { return replicas() * tensor * pipeline; }
  /// Chunk number k is on stage k modulo `pipeline`.
  constexpr int chunks() const { return pipeline * virtual_stages; }

  /// With as much data parallelism as there is room for in so many ranks.
  constexpr Layout on(int64_t ranks) const {
    Layout resized = *this;
    resized.data = static_cast<int>(ranks / tensor / pipeline / context);
    return resized;
  }

  bool operator==(const Layout&) const = default;
};

/// The degrees that a job gives, by their fields' names.
inline constexpr std::array<std::pair<const char*, int Layout::*>, 5> kDegrees = {
    {{"tensor", &Layout::tensor},
     {"pipeline", &Layout::pipeline},
     {"expert", &Layout::expert},
     {"context", &Layout::context},
     {"virtualStages", &Layout::virtual_stages}}};

/// A rank's place in its layout.
struct Coordinates {
  int tensor = 0;
  int data = 0;
  int stage = 0;
  int context = 0;

  bool operator==(const Coordinates&) const = default;
};

/// Its number among the layout's replicas.
constexpr int replica_at(const Layout& layout, const Coordinates& at) {
  return at.data * layout.context + at.context;
}

/// Ranks are numbered tensor-fastest, then context, then data, then pipeline, as in Megatron-LM.
constexpr int rank_of_replica(const Layout& layout, int tensor, int replica, int stage) {
  return (stage * layout.replicas() + replica) * layout.tensor + tensor;
}

constexpr int rank_at(const Layout& layout, const Coordinates& at) {
  return rank_of_replica(layout, at.tensor, replica_at(layout, at), at.stage);
}

constexpr Coordinates coordinates_of(const Layout& layout, int rank) {
  const int group = rank / layout.tensor;
  return {rank % layout.tensor, group / layout.context % layout.data, group / layout.replicas(),
          group % layout.context};
}

}  // namespace deepscale
