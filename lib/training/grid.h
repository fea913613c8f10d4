#pragma once

namespace deepscale {

/// How a job's ranks share the work. Experts are spread over `expert` of the data-parallel ranks.
struct Layout {
  int data = 1;
  int tensor = 1;
  int pipeline = 1;
  int expert = 1;

  int ranks() const { return data * tensor * pipeline; }
  bool operator==(const Layout&) const = default;
};

/// A rank's place in its layout.
struct Coordinates {
  int tensor = 0;
  int data = 0;
  int stage = 0;

  bool operator==(const Coordinates&) const = default;
};

/// Ranks are numbered tensor-fastest, then data, then pipeline, as in Megatron-LM.
constexpr int rank_at(const Layout& layout, const Coordinates& at) {
  return (at.stage * layout.data + at.data) * layout.tensor + at.tensor;
}

constexpr Coordinates coordinates_of(const Layout& layout, int rank) {
  return {rank % layout.tensor, rank / layout.tensor % layout.data, rank / layout.tensor / layout.data};
}

}  // namespace deepscale
