#pragma once

#include "cli/explain/setup.h"
#include "lib/planner/memory.h"

namespace deepscale::inspect {

/// A setup's memory at each of the machines' sizes, from the planner's model.
struct MemoryTable {
  Setup setup;
  Machines machines;
  int64_t sequence_length = 0;
  std::vector<planner::Memory> rows;
};

/// Throws InputError if the setup's tensor groups do not fit the machines.
MemoryTable memory_table(const ModelBlocks& model, const Setup& setup, const Machines& machines,
                         int64_t sequence_length);

/// Why memory falls with more nodes or does not, and what would make it.
std::vector<std::string> findings_on_memory(const ModelBlocks& model, const MemoryTable& table);

/// "ZeRO-2 in bf16, with the optimizer offloaded".
std::string describe(const Setup& setup);
std::string precision_name(Precision precision);

}  // namespace deepscale::inspect
