#include "cli/explain/memory.h"

#include <algorithm>
#include <functional>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/planner/units.h"

namespace deepscale::inspect {
namespace {

using planner::gibibytes;
using planner::Memory;

Memory memory_on(const ModelBlocks& model, const MemoryTable& table, int nodes) {
  const Setup& setup = table.setup;
  const int slots = table.machines.slots_per_node;
  if (nodes * slots % setup.tensor != 0) {
    throw InputError(formatted("tensor groups of {} do not divide {}. Change --nodes or --slots-per-node",
                               setup.tensor, count_of(nodes * slots, "GPU")));
  }
  const int ranks = std::max(1, (setup.shards_within_node ? 1 : nodes) * slots / setup.tensor);
  planner::Workload work;
  work.engine = planner::engine_named("deepspeed");
  work.engine.bucket_elements = setup.bucket_elements.value_or(model.config().hidden * model.config().hidden);
  if (setup.overlaps_reduction) work.engine.bucket_elements *= 2;
  work.recompute = setup.recompute;
  work.layout = {.data = setup.shard_ranks > 0 ? std::min(ranks, setup.shard_ranks) : ranks,
                 .tensor = setup.tensor};
  work.zero = setup.zero;
  work.precision = setup.precision;
  work.micro_batch_size = setup.micro_batch_size;
  work.global_batch_size = setup.micro_batch_size * work.layout.data;
  work.sequence_length = table.sequence_length;
  work.slots_per_node = slots;
  if (setup.engine == Setup::Engine::kDeepSpeed) return planner::estimate_memory(model, work);

  // PyTorch's own engines have neither that bucket nor a master copy: their weights are fp32, whatever they
  // compute in.
  work.engine.copies_fp32_weights = false;
  work.engine.has_standing_bucket = false;
  work.engine.bucket_elements = 0;
  const Memory computing = planner::estimate_memory(model, work);
  work.precision = Precision::kFp32;
  Memory memory = planner::estimate_memory(model, work);
  memory.activations = computing.activations;
  memory.buffers = computing.buffers;
  return memory;
}

/// "8.0 GiB on 1 node and 4.0 GiB on 2 nodes".
std::string course_of(const MemoryTable& table, const std::function<double(const Memory&)>& part) {
  const auto at = [](double bytes, int nodes) {
    return formatted("{} on {}", gibibytes(bytes), count_of(nodes, "node"));
  };
  const std::string first = at(part(table.rows.front()), table.machines.nodes.front());
  return table.rows.size() == 1
             ? first
             : formatted("{} and {}", first, at(part(table.rows.back()), table.machines.nodes.back()));
}

std::string on_sharding(const MemoryTable& table) {
  const Setup& setup = table.setup;
  const Memory& first = table.rows.front();
  const std::string states = course_of(table, &Memory::states);
  const std::string weights = formatted(
      "{} {} model ({})", setup.tensor > 1 ? "its tensor group's part of the" : "the whole",
      precision_name(setup.engine == Setup::Engine::kDeepSpeed ? setup.precision : Precision::kFp32),
      gibibytes(first.parameters));
  if (setup.shards_within_node) {
    return formatted(
        "HYBRID_SHARD shards within each node, so a GPU's model states are {}. FULL_SHARD spreads them over "
        "all nodes.",
        states);
  }
  if (setup.shard_ranks > 0) {
    return formatted(
        "parallelism_config shards over {} at any size, so a GPU's model states are {}. For more nodes, "
        "raise parallelism_config_dp_shard_size and not the replicas.",
        count_of(setup.shard_ranks, "GPU"), states);
  }
  if (setup.zero.stage == 0) {
    return formatted(
        "Nothing is sharded: each GPU holds {}, its gradients and the optimizer, {} at any node count. More "
        "nodes add speed, not room.",
        weights, gibibytes(first.states()));
  }
  if (setup.zero.stage == 3) {
    return setup.zero.offload_parameters && setup.zero.offload_optimizer
               ? "All model states are offloaded, so a GPU holds only the layers at work, at any node count."
               : formatted("Model states are sharded over all GPUs: each has {}.", states);
  }
  if (setup.zero.offload_optimizer) {
    return formatted(
        "GPU memory does not fall with more nodes. ZeRO-{} shards only what is offloaded here anyway, so "
        "each GPU holds {}{} and fixed buffers ({}) at any node count.",
        setup.zero.stage, weights, setup.zero.stage == 1 ? ", its gradients" : "", gibibytes(first.buffers));
  }
  return formatted(
      "Only part of GPU memory shrinks. ZeRO-{} shards the optimizer{}, but each GPU holds {}{} and fixed "
      "buffers ({}) at any node count. Model states are {}.",
      setup.zero.stage, setup.zero.stage == 2 ? " and the gradients" : "", weights,
      setup.zero.stage == 1 ? ", its gradients" : "", gibibytes(first.buffers), states);
}

}  // namespace

MemoryTable memory_table(const ModelBlocks& model, const Setup& setup, const Machines& machines,
                         int64_t sequence_length) {
  MemoryTable table{setup, machines, sequence_length};
  for (const int nodes : machines.nodes) table.rows.push_back(memory_on(model, table, nodes));
  return table;
}

std::vector<std::string> findings_on_memory(const ModelBlocks& model, const MemoryTable& table) {
  const Setup& setup = table.setup;
  std::vector<std::string> findings = {on_sharding(table)};
  if (table.rows.front().host > 0 && !setup.shards_within_node && setup.shard_ranks == 0) {
    findings.push_back(
        formatted("Host memory does fall with more nodes: each needs {}.", course_of(table, &Memory::host)));
  }
  if (setup.zero.stage < 3) {
    Setup sharded = setup;
    sharded.zero.stage = 3;
    if (setup.engine == Setup::Engine::kPlain) sharded.engine = Setup::Engine::kDeepSpeed;
    findings.push_back(formatted(
        "With {} really on, the weights are sharded too, and twice the nodes halve a GPU's model states: {}.",
        sharded.engine == Setup::Engine::kFsdp
            ? "full sharding (FULL_SHARD, or fsdp_reshard_after_forward: true)"
            : "ZeRO-3 (zero_stage: 3, or \"stage\": 3 in a config that is read)",
        course_of(memory_table(model, sharded, table.machines, table.sequence_length), &Memory::states)));
  }
  findings.push_back(
      formatted("Activations ({}) never shrink with more nodes. Lower the micro-batch or the sequence "
                "length, or turn on gradient checkpointing.",
                gibibytes(table.rows.front().activations)));
  return findings;
}

std::string precision_name(Precision precision) {
  return precision == Precision::kFp32 ? "fp32" : precision == Precision::kBf16 ? "bf16" : "fp16";
}

std::string describe(const Setup& setup) {
  const ZeroSpec& zero = setup.zero;
  const std::string engine = setup.engine == Setup::Engine::kPlain ? "plain data parallelism"
                             : setup.engine == Setup::Engine::kFsdp
                                 ? formatted("FSDP (like ZeRO-{})", zero.stage)
                                 : formatted("ZeRO-{}", zero.stage);
  std::vector<std::string> offloaded;
  if (zero.offload_optimizer) offloaded.emplace_back("the optimizer");
  if (zero.offload_parameters) offloaded.emplace_back("the weights");
  return formatted(
      "{} in {}{}, {}", engine, precision_name(setup.precision),
      setup.tensor > 1 ? formatted(", tensor groups of {}", setup.tensor) : "",
      offloaded.empty() ? "without offload" : formatted("with {} offloaded", join(offloaded, " and ")));
}

}  // namespace deepscale::inspect
