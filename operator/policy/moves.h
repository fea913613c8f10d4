#pragma once

// The changes to a plan, and the questions about pods, that several stages of the decision share.

#include "operator/policy/reconcile.h"

namespace deepscale::op {

void set_phase(Plan& plan, Phase phase, const std::string& reason, const std::string& message);

/// Ends the attempt, if one is running.
void end_attempt(Plan& plan, Phase phase, const std::string& reason, const std::string& message);

/// Records a verdict to restart, for a fault that showed at `time`, or to fail.
void record_fault(Plan& plan, const Verdict& verdict, Time time);

void add_recovery(JobStatus& status, Cause cause, const std::string& node, Time time);

void remove_pod(Plan& plan, const Pod& pod, bool may_save);

/// Gives up all of the job's pods. Returns whether there were any.
bool release_pods(Plan& plan, const Observation& seen, bool may_save);

/// Whether it is this job's, and neither gone nor being deleted.
bool is_kept(const Pod& pod, const Job& job);

Endpoint agent_of(const Pod& pod);
Contact contact_with(const Pod& pod, const Observation& seen);
bool is_node_ready(const Pod& pod, const Observation& seen);

/// Whether its agent could start ranks now.
bool is_ready(const Pod& pod, const Observation& seen);

bool is_name_taken(const NewPod& pod, const Observation& seen);

/// `status.members` for these pods, in rank order.
std::string members_hash(const std::vector<const Pod*>& pods);

/// Tells the pods' agents to run the plan's attempt.
void assign(Plan& plan, const std::vector<const Pod*>& pods, const JobSpec& spec);

}  // namespace deepscale::op
