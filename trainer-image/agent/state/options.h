#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/work.h"
#include "lib/rpc/channel.h"
#include "lib/storage/file.h"

namespace deepscale::agent {

/// Its paths are absolute.
struct Options {
  Endpoint self;
  rpc::JobIdentity job;
  int slots = 1;
  int cores = 1;  ///< For this node's ranks together.
  std::string hostfile;
  std::vector<std::string> command;  ///< Fixed at start: no call can choose what runs.
  WorkSpec work;
  fs::path base;                 ///< Where the job's relative paths start.
  fs::path output;               ///< The job's output folder.
  fs::path scratch;              ///< For the config and the launcher's files.
  fs::path config_map;           ///< Where that of `deepspeedConfig` is mounted, if there is one.
  fs::path code;                 ///< Likewise that of `code`.
  bool output_vanishes = false;  ///< The job has no volume, so `output` ends with the pod.
  /// Only ever connected to, to tell an operator that is away from a network that is down.
  std::optional<Endpoint> api_server;
};

}  // namespace deepscale::agent
