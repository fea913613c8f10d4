#pragma once

#include <string>
#include <vector>

#include "link/channel.h"

namespace deepscale::agent {

struct Options {
  Endpoint self;
  link::JobIdentity job;
  int slots = 1;
  int cores = 1;  ///< For this node's ranks together.
  std::string hostfile;
  std::vector<std::string> command;  ///< Fixed at start: no call can choose what runs.
};

}  // namespace deepscale::agent
