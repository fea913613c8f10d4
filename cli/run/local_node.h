#pragma once

#include "core/job/spec.h"
#include "link/channel.h"
#include "process/child.h"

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

/// A private folder for the job's key and hostfile, removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// What stands for a pod on this machine: a real agent, on loopback.
class LocalNode {
 public:
  LocalNode(const JobSpec& job, const link::JobIdentity& identity, const ScratchFolder& scratch);

  const Endpoint& endpoint() const { return endpoint_; }
  Child& agent() { return agent_; }
  LinePipe& output() { return output_; }

 private:
  ReservedPort port_;
  Endpoint endpoint_;
  LinePipe output_;
  Child agent_;
};

}  // namespace deepscale::cli
