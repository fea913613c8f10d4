#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace deepscale::inspect {

/// Empty or 0 where a flag is not given.
struct ExplainFlags {
  std::string model;
  std::string accelerate;
  std::string deepspeed;
  std::vector<int> nodes;
  int slots_per_node = 0;
  int64_t sequence_length = 0;
  std::string output = "text";
};

/// What `deepscale explain` prints. Throws InputError or filesystem_error.
std::string explain(const ExplainFlags& flags);

}  // namespace deepscale::inspect
