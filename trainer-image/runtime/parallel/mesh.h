#pragma once

#include "lib/training/grid.h"
#include "trainer-image/runtime/parallel/world.h"

namespace deepscale {

/// A rank's place in a layout, and the groups that it belongs to there. Copies share their connections.
struct Mesh {
  /// Every rank makes one together. A `data` of 1 becomes the ranks that remain. Throws InputError if the
  /// layout does not fit the world.
  Mesh(std::shared_ptr<World> world, const Layout& layout);

  torch::Device device() const { return world->device(); }
  bool is_first_stage() const { return at.stage == 0; }
  bool is_last_stage() const { return at.stage == layout.pipeline - 1; }

  std::shared_ptr<World> world;
  Layout layout;
  Coordinates at;
  Operations operations;  ///< The same on every rank.

  HostGroup everyone;
  Group tensor;
  Group context;
  Group data;               ///< The layout's replicas, which take in the context group.
  Group stage;              ///< Tensor and data together.
  Group experts;            ///< Those that together hold every expert once.
  Group same_expert;        ///< Those that hold the same experts.
  Group same_whole_expert;  ///< Those and their tensor groups.
  /// The pipeline, once for each direction, so that neither can hold up the other.
  Group downstream;
  Group upstream;
  Group pipeline_on_host;
  Group ends;  ///< Its first and last stage.
  /// Those again for each direction, if there are virtual stages.
  Group last_to_first;
  Group first_to_last;
};

}  // namespace deepscale
