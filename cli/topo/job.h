#pragma once

#include <optional>

#include "cli/topo/snapshot.h"
#include "lib/placement/traffic.h"

namespace deepscale::topo {

/// A layout as flags give it.
struct Degrees {
  std::optional<int> tensor;
  std::optional<int> pipeline;
  std::optional<int> data;
  std::optional<int> slots_per_node;
  std::optional<double> pipeline_weight;
  std::optional<int> context;
  std::optional<int> virtual_stages;
};

/// A layout on whole nodes.
struct Shape {
  Layout layout;
  int slots_per_node = 1;
  double pipeline_weight = 0;

  int nodes() const { return layout.ranks() / slots_per_node; }
  Traffic traffic() const { return traffic_of(layout, slots_per_node, pipeline_weight); }
  /// "8 nodes: tensor 8, pipeline 2, data 4".
  std::string describe() const;
};

/// Fills in the defaults; that of `data` is what remains of `nodes`. Throws InputError if the ranks do not
/// fill whole nodes, or not that many.
Shape shape_of(const Degrees& degrees, std::optional<int> nodes);

/// A job that has its nodes, or is meant to get them.
struct Job {
  std::string name;
  Shape shape;
  std::vector<std::string> nodes;  ///< In rank order.
  std::vector<std::string> pods;   ///< Likewise, if it has any.
  std::vector<std::string> spare_nodes;
};

/// Finds the DeepScaleJob of that name, or else the pods whose names start with it, in `ns` or in any
/// namespace. A DeepScaleJob's pods know their ranks and layout; `degrees` override that. Other pods are
/// ranked by the numbers in their names. Throws InputError unless there is one job, all on nodes.
Job find_job(const Snapshot& cluster, const std::string& name, const std::string& ns, Degrees degrees);

}  // namespace deepscale::topo
