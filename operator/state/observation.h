#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/placement/topology.h"
#include "lib/planner/hardware.h"
#include "lib/recovery/policy.h"
#include "operator/resources/children.h"
#include "operator/resources/job.h"
#include "operator/resources/model_reader.h"
#include "operator/resources/pod.h"

namespace deepscale::op {

struct NodeState {
  Node node;
  Location location;
  std::optional<planner::Hardware> gpus;  ///< As far as its labels tell.
  Resources used;
  Resources used_by_others;  ///< The part of that which no DeepScaleJob's end will free.
};

using NodeTable = std::map<std::string, NodeState>;

/// The API server's answer to a pod or Secret that it would not create.
struct Refusal {
  bool is_permanent = false;  ///< The object itself is invalid; otherwise a quota or a policy forbids it.
  std::string message;
  Time time;

  bool is_fresh(Time now) const { return now - time < Seconds(10); }
};

/// A node that this job stays off for a while.
struct NodeBackoff {
  std::string reason;  ///< Reads like "that did not take its pod".
  Time until;
};

/// What is known of a PersistentVolumeClaim.
enum class VolumeAccess { kUnknown, kMissing, kSingleNode, kShared };

/// The free nodes that jobs keep from those behind them in the queue.
struct Reservations {
  std::set<std::string> nodes;
  /// Those that are kept only from one namespace's jobs, for a job whose pods would be refused.
  std::map<std::string, std::set<std::string>> by_namespace;
  bool is_starved = false;  ///< One of the jobs holds survivors, and has long lacked the other nodes.
  size_t digest = 0;        ///< Of all that was added.

  void add(const Reservations& more);
  bool keeps_from(const std::string& ns, const std::string& node) const;
};

/// All that a decision about one job goes by.
struct Observation {
  Time now;
  const Job& job;
  const NodeTable& nodes;
  /// Those labelled with the job's name, which includes those of a deleted job of that name.
  std::vector<Pod> pods;
  std::map<std::string, Contact> contacts;              ///< By pod UID.
  VolumeAccess output_volume = VolumeAccess::kUnknown;  ///< Looked up only while the job is new or pending.
  std::string output_conflict;  ///< An unfinished job that has the same output folder.
  // Losing these with the operator only costs a repeated try.
  std::optional<Refusal> refusal;
  std::map<std::string, NodeBackoff> backoffs;
  Reservations ahead;
  std::optional<ModelReader> reader;  ///< Looked up only while the job awaits its model.
  std::string dry_run_refusal;     ///< Why the API server refused the latest dry run of its pods, if it did.
  std::vector<Pod> requests;       ///< See node_request.h.
  bool may_request_nodes = false;  ///< Not at the first moment of a shortage, nor after a refusal.

  /// Whether the pod is this job's, and neither gone nor being deleted.
  bool keeps(const Pod& pod) const { return pod.job_uid == job.uid && !pod.is_gone && !pod.deadline; }
  /// Whether it is too soon after a refusal to create a pod again.
  bool is_refused() const { return refusal && refusal->is_fresh(now); }
  Contact contact_with(const Pod& pod) const;
  bool reaches_any_agent() const;
  bool is_node_ready(const Pod& pod) const;
  /// Whether its agent could start ranks now.
  bool is_ready(const Pod& pod) const;
  bool is_name_taken(const NewPod& pod) const;
};

}  // namespace deepscale::op
