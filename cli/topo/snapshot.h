#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/placement/network.h"

namespace deepscale::topo {

struct Pod {
  std::string ns;
  std::string name;
  std::string node;  ///< Empty until it has one.
  Resources requests;
  bool is_over = false;
  bool is_leaving = false;
  bool is_daemon = false;  ///< It comes with its node, and so does not make it busy.
  std::string job;         ///< This and what follows are set for the pods of a DeepScaleJob.
  std::string rank;
  std::string layout;
};

struct Host {
  Node node;
  Location location;
  Resources used;
  std::vector<std::string> workloads;  ///< "NAMESPACE/POD" of the pods that run there, without daemons.

  int gpus() const;
  int used_gpus() const;
  /// A GPU is taken or, if it has none, a workload runs on it.
  bool is_busy() const { return gpus() > 0 ? used_gpus() > 0 : !workloads.empty(); }
};

/// A cluster at one moment.
struct Snapshot {
  std::map<std::string, Host> hosts;
  std::vector<Pod> pods;
  Network network;
};

/// Takes Kubernetes objects and lists of them, and passes over all but nodes and pods. `levels` are as for
/// `locate`. Throws an InputError that starts with `source` if there is no node, or a faulty one.
Snapshot read_snapshot(const std::vector<Json>& documents, const std::vector<std::string>& levels,
                       const std::string& source);

}  // namespace deepscale::topo
