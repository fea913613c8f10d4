#pragma once

#include <string>
#include <vector>

namespace deepscale::op {

/// The part of the cluster that the operator may look at, besides nodes and priority classes.
struct Scope {
  std::vector<std::string> namespaces;  ///< Those whose jobs it serves. With none, all.
  bool counts_all_pods = false;         ///< Whether it also reads the other namespaces' pods.
};

}  // namespace deepscale::op
