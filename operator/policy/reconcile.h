#pragma once

// The operator's one decision: a pure function from what is known of a job to what should be done.
//
// The plan's status is written first, on condition that the job has not changed, and the rest is done only
// if that succeeds. Everything that matters later is in that status or on the pods, so the operator may
// die at any point and its successor goes on from there.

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
struct Shun {
  std::string reason;  ///< Reads like "that did not take its pod".
  Time until;
};

enum class Claim { kUnknown, kMissing, kSingleNode, kShared };

/// What jobs claim against those that come after them in turn.
struct Precedence {
  std::set<std::string> awaited;  ///< Free nodes that are kept for them.
  bool is_starved = false;        ///< One of them holds survivors, and has long lacked the other nodes.
  /// By namespace: those that are kept only from that namespace's jobs, for one whose pods would be refused.
  std::map<std::string, std::set<std::string>> awaited_in;
};

struct Observation {
  Time now;
  const Job& job;
  const NodeTable& nodes;
  /// Those labelled with the job's name, which includes those of a deleted job of that name.
  std::vector<Pod> pods;
  std::map<std::string, Contact> contacts;  ///< By pod UID.
  Claim output_claim = Claim::kUnknown;     ///< Looked up only while the job is new or pending.
  std::string output_rival;                 ///< An unfinished job that has the same output folder.
  // Losing these with the operator only costs a repeated try.
  std::optional<Refusal> refusal;
  std::map<std::string, Shun> shunned;
  Precedence ahead;
  std::optional<ModelReader> reader;  ///< Looked up only while the job awaits its model.
  std::string objection;  ///< Why the API server refused the latest dry run of its pods, if it did.
};

struct Removal {
  std::string name;
  std::string uid;
  bool may_save = false;  ///< Whether it gets its grace period.
};

/// A dry run of the pods that a job lacks, while nodes are kept for them.
struct Trial {
  NewPod pod;
  int count = 1;
};

struct Plan {
  JobStatus status;
  std::string reason;  ///< One word for why the phase or the message changes, if either does.
  std::vector<Event> events;
  std::vector<NewPod> create;
  std::string pod_group;  ///< The group of Kueue's that those join, if any.
  std::vector<Ranking> label;
  std::set<std::string> end_groups;
  Precedence claims;
  std::vector<Removal> remove;
  std::vector<Endpoint> agents;  ///< Those to watch, and to tell `directive`.
  Directive directive;
  bool asks_all = false;               ///< Whether it needs a fresh answer from each of them.
  std::vector<Endpoint> predecessors;  ///< Agents to watch, and to tell nothing.
  std::set<std::string> awaited_keys;  ///< Secrets to make again if they are gone.
  std::map<std::string, Shun> shun;
  bool delete_job = false;
  bool create_reader = false;
  std::optional<Trial> trial;
};

/// Comes first, while `needs_plan`. Once its status has a plan for the job as it is, `reconcile` takes over.
Plan preflight(const Observation& seen);

Plan reconcile(const Observation& seen);

}  // namespace deepscale::op
