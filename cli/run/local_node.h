#pragma once

#include "lib/job/spec.h"
#include "lib/process/child.h"
#include "lib/process/scratch_folder.h"
#include "lib/rpc/channel.h"

namespace deepscale::cli {

/// A free port on the loopback address that stays free, for a child that sets SO_REUSEADDR to listen on.
class ReservedPort {
 public:
  ReservedPort();

  int number() const { return number_; }

 private:
  Descriptor socket_;
  int number_;
};

/// What stands for a pod on this machine: a real agent, on a loopback address of its own.
class LocalNode {
 public:
  LocalNode(const JobSpec& job, const rpc::JobIdentity& identity, const ScratchFolder& scratch, size_t index);

  const Endpoint& endpoint() const { return endpoint_; }
  Child& agent() { return agent_; }
  LinePipe& output() { return output_; }

 private:
  ScratchFolder own_scratch_;
  ReservedPort port_;
  Endpoint endpoint_;
  LinePipe output_;
  Child agent_;
};

}  // namespace deepscale::cli
