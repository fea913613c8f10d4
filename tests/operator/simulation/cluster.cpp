#include "tests/operator/simulation/cluster.h"

#include "lib/base/format.h"
#include "tests/support/sample_job.h"

namespace deepscale::op::simulated {
namespace {

using State = AgentStatus::State;
using Trouble = Machine::Trouble;

constexpr Seconds kNotReadyAfter{45};
constexpr int kCheckpointEvery = 7;

Job job_from(Json object) { return read_job(std::move(object), {"cpu-image", "cuda-image"}); }

}  // namespace

void Cluster::add_nodes(int count) {
  for (int added = 0; added < count; ++added) {
    const size_t index = machines.size();
    const std::string name = formatted("n{}", index);
    machines[name].node = {.name = name,
                           .labels = Labels{{"rack", std::to_string(index / 2)}},
                           .ready = true,
                           .allocatable = {{"pods", 1000}}};
  }
}

Training& Cluster::add_job(const std::string& ns, const std::string& name, const Json& spec_patch) {
  Json object = sample_job(to_text(spec_patch));
  object["metadata"] = {{"namespace", ns}, {"name", name}, {"uid", name + "-uid"}};
  Training& training = trainings[name] = {job_from(std::move(object))};
  publish_job(training.job);
  return training;
}

ClusterState Cluster::list() {
  undelivered = {};
  ClusterState state({"rack"});
  for (const auto& [name, training] : trainings) state.set_job(training.job);
  for (const auto& [name, machine] : machines) state.set_node(machine.node);
  for (const auto& [uid, process] : processes) {
    if (!process.pod.is_gone) state.set_pod(process.pod, now);
  }
  return state;
}

void Cluster::publish_job(Job& job) {
  const std::string version = std::to_string(++version_);
  job.object["metadata"]["resourceVersion"] = version;
  undelivered[kJobs].emplace_back([copy = job, version](ClusterState& state) mutable {
    if (!state.confirm_job(copy.uid, version)) state.set_job(std::move(copy));
  });
}

void Cluster::publish(const Process& process) {
  undelivered[kPods].emplace_back(
      [this, pod = process.pod](ClusterState& state) { state.set_pod(pod, now); });
}

void Cluster::edit(Job& job, const Json& spec_patch) {
  job.object["spec"].merge_patch(spec_patch);
  job = job_from(job.object);
  publish_job(job);
}

void Cluster::write_status(Job& job, const Json& status) {
  const JobStatus before = std::exchange(job.status, parse_status(status));
  if (before.is_finished() && job.status.phase != before.phase)
    violations.emplace_back("a finished job did not stay so");
  if (job.status.attempt < before.attempt) violations.emplace_back("the attempt fell");
  job.object["status"] = status;
  if (job.status.plan != before.plan) job = job_from(job.object);
  publish_job(job);
}

bool Cluster::is_taken_by_another_job(const Pod& pod) const {
  return std::ranges::any_of(processes, [&](const auto& entry) {
    const Pod& other = entry.second.pod;
    return other.node == pod.node && other.job_uid != pod.job_uid && !other.is_gone && !other.is_over;
  });
}

bool Cluster::create_pod(const std::string& ns, Json& object) {
  const std::string name = text_at(object, "metadata.name");
  for (const auto& [uid, other] : processes) {
    if (!other.pod.is_gone && other.pod.name == name) return false;
  }
  const std::string uid = formatted("pod-{}", pods_created_++);
  object["metadata"].update({{"namespace", ns}, {"uid", uid}, {"creationTimestamp", format_time(now)}});
  Process& process = processes[uid] = {parse_pod(object)};
  if (training_of(process).job.status.is_finished()) violations.emplace_back("a finished job got a pod");
  process.lacks_room = !process.pod.node.empty() && is_taken_by_another_job(process.pod);
  if (process.lacks_room && is_booking_exact) violations.emplace_back("two jobs were given one node");
  publish(process);
  return true;
}

bool Cluster::patch_pod(const Json& patch) {
  const auto found = processes.find(text_at(patch, "metadata.uid"));
  if (found == processes.end() || found->second.pod.is_gone) return false;
  const Pod marks = parse_pod(patch);
  found->second.pod.rank = marks.rank;
  found->second.pod.rankings = marks.rankings;
  publish(found->second);
  return true;
}

bool Cluster::delete_pod(const std::string& uid, std::optional<int64_t> grace_seconds) {
  const auto found = processes.find(uid);
  if (found == processes.end() || found->second.pod.is_gone) return false;
  Pod& pod = found->second.pod;
  const Seconds grace =
      grace_seconds ? Seconds(*grace_seconds) : training_of(found->second).job.pod_template.grace;
  pod.deadline = std::min(pod.deadline.value_or(Time::max()), now + grace);
  pod.is_gone = pod.node.empty() || pod.is_over;
  publish(found->second);
  return true;
}

std::optional<AgentStatus> Cluster::call(const std::string& uid, const Directive& directive) {
  const auto found = processes.find(uid);
  if (found == processes.end() || !found->second.has_agent ||
      !machines.at(found->second.pod.node).is_reachable())
    return std::nullopt;
  Process& process = found->second;
  if (has_followed(process.agent, directive)) return process.agent;
  if (directive.kind == Directive::Kind::kRun) start_ranks(process, directive);
  if (directive.kind == Directive::Kind::kSave) process.agent.saving = true;
  if (directive.kind == Directive::Kind::kHalt) process.agent.state = State::kIdle;
  if (directive.kind == Directive::Kind::kExit) end_agent(process);
  return process.agent;
}

void Cluster::start_ranks(Process& process, const Directive& directive) {
  const auto own = std::ranges::find(directive.hosts, process.pod.uid, &Endpoint::pod_uid);
  if (own == directive.hosts.end()) return;
  const int rank = static_cast<int>(own - directive.hosts.begin());
  Training& training = training_of(process);
  const Job& job = training.job;
  if (training.holders.try_emplace({directive.attempt, rank}, process.pod.uid).first->second !=
      process.pod.uid) {
    violations.push_back(formatted("rank {} is held twice in attempt {}", rank, directive.attempt));
  }
  for (const auto& [uid, other] : processes) {
    if (&other == &process || other.pod.job_uid != job.uid || other.agent.attempt != directive.attempt)
      continue;
    if (other.hosts != directive.hosts) violations.emplace_back("one attempt has two hostfiles");
    if (other.pod.node == process.pod.node) violations.emplace_back("a node is booked twice");
  }
  if (directive.attempt == job.status.attempt && !job.status.members.empty() && process.pod.rank != rank) {
    violations.emplace_back("a label does not show the rank");
  }
  process.agent = {.state = State::kRunning, .attempt = directive.attempt};
  process.hosts = directive.hosts;
  process.is_frozen = false;
}

void Cluster::set_trouble(Machine& machine, Trouble trouble) {
  const Trouble before = std::exchange(machine.trouble, trouble);
  machine.since = now;
  for (auto& [uid, process] : processes) {
    if (process.pod.node != machine.node.name || process.pod.is_gone) continue;
    if (trouble == Trouble::kCordoned) delete_pod(uid);
    if (before == Trouble::kOff && process.has_agent) end_agent(process);
  }
}

void Cluster::end_rank(Process& process, int code) {
  if (!process.is_training()) return;
  process.agent.state = code == 0 && !process.agent.is_stopping() ? State::kSucceeded : State::kFailed;
  if (process.agent.state == State::kFailed) process.agent.failure = {0, code == 0 ? kExitStopped : code};
}

void Cluster::end_agent(Process& process) {
  process.has_agent = false;
  if (process.pod.is_gone) return;
  process.pod.state = Pod::State::kEnded;
  process.pod.is_over = true;
  publish(process);
}

void Cluster::drop_pod(Process& process) {
  process.has_agent = false;
  process.pod.is_gone = true;
  publish(process);
}

void Cluster::schedule(Process& process) {
  for (const auto& [name, machine] : machines) {
    const auto is_there = [&](const auto& other) {
      return other.second.pod.node == name && !other.second.pod.is_gone && !other.second.pod.is_over;
    };
    if (!machine.node.ready || machine.node.cordoned || std::ranges::any_of(processes, is_there) ||
        training_of(process).job.status.is_banned(name)) {
      continue;
    }
    process.pod.node = name;
    process.pod.unschedulable_since.reset();
    publish(process);
    return;
  }
  if (process.pod.unschedulable_since) return;
  process.pod.unschedulable_since = now;
  publish(process);
}

void Cluster::run_kubelet(Process& process) {
  Pod& pod = process.pod;
  const Machine& machine = machines.at(pod.node);
  if (!machine.is_reachable()) return;
  if (pod.deadline && process.is_training() && now < *pod.deadline) {
    process.agent.terminating = true;
  } else if (pod.deadline && process.has_agent) {
    end_agent(process);
  } else if (pod.deadline) {
    drop_pod(process);
  } else if (pod.state == Pod::State::kWaiting && dice_.chance(60)) {
    pod.is_over = process.lacks_room || machine.trouble == Trouble::kRejectsPods;
    pod.state = pod.is_over ? Pod::State::kRejected : Pod::State::kRunning;
    pod.address = pod.uid;
    process.has_agent = !pod.is_over;
    publish(process);
  }
}

Process* Cluster::peer(const Process& process, const Endpoint& host) {
  const auto found = processes.find(host.pod_uid);
  return found != processes.end() && found->second.agent.attempt == process.agent.attempt ? &found->second
                                                                                          : nullptr;
}

bool Cluster::can_talk(const Process& one, const Process& other) const {
  return &one == &other || std::ranges::all_of(std::array{&one, &other}, [&](const Process* each) {
    const Machine& machine = machines.at(each->pod.node);
    return machine.is_reachable() && machine.trouble != Trouble::kCutFromPeers;
  });
}

void Cluster::train(const Process& first) {
  std::vector<Process*> ranks;
  for (const Endpoint& host : first.hosts) {
    Process* rank = peer(first, host);
    if (rank == nullptr || !rank->is_training() || rank->is_frozen || !can_talk(first, *rank)) return;
    ranks.push_back(rank);
  }
  auto& [job, last_step, has_epilogue, checkpoint, holders] = training_of(first);
  Progress progress = first.agent.progress;
  if (progress.step == 0) progress.step = progress.resumed_step = checkpoint;
  progress.step = std::min(progress.step + 1, last_step);
  progress.step_seconds += 1;
  const auto slow = std::ranges::find_if(
      ranks, [&](const Process* rank) { return machines.at(rank->pod.node).trouble == Trouble::kSlow; });
  progress.slow_node =
      slow == ranks.end() || progress.step_seconds < 5 ? -1 : static_cast<int>(slow - ranks.begin());
  const bool stops =
      std::ranges::any_of(ranks, [](const Process* rank) { return rank->agent.is_stopping(); });
  const bool is_fenced = std::prev(holders.end())->first.first > first.agent.attempt;
  if (!is_fenced && (stops || progress.step % kCheckpointEvery == 0 || progress.step == last_step))
    checkpoint = progress.step;
  for (Process* rank : ranks) {
    rank->agent.progress = progress;
    rank->agent.quiet_for = {};
    rank->works_alone = has_epilogue && !stops && progress.step == last_step && rank == ranks.front();
    if (rank->works_alone) {
      rank->agent.finished_after = static_cast<int>(ranks.size()) - 1;
    } else if (stops || progress.step == last_step) {
      end_rank(*rank, stops ? kExitStopped : 0);
    }
  }
}

void Cluster::wait_for_peers(Process& process) {
  AgentStatus& agent = process.agent;
  agent.quiet_for += Seconds(1);
  agent.stuck = process.is_frozen ? "its rank is stopped" : "";
  for (size_t rank = 0; rank < process.hosts.size(); ++rank) {
    const std::string& uid = process.hosts[rank].pod_uid;
    const auto found = processes.find(uid);
    const bool is_in_reach = found == processes.end() || can_talk(process, found->second);
    const bool hears = found != processes.end() && found->second.has_agent && is_in_reach;
    if (process.hosts[(rank + process.hosts.size() - 1) % process.hosts.size()].pod_uid == process.pod.uid) {
      agent.hears_next = hears && uid != process.pod.uid;
    }
    if (hears) agent.unheard.erase(uid);
    if (!hears) agent.unheard[uid] += Seconds(1);
    const Process* other = peer(process, process.hosts[rank]);
    const bool has_hung_up =
        is_in_reach && (found == processes.end() || (other != nullptr && !other->is_training()));
    if (has_hung_up && !process.is_frozen && dice_.chance(70)) end_rank(process, kExitPeerLost);
  }
  if (agent.is_stopping() && agent.progress.step == 0) end_rank(process, kExitStopped);
}

void Cluster::tick() {
  now += Seconds(1);
  for (auto& [name, machine] : machines) {
    const Node before = machine.node;
    machine.node.cordoned = machine.trouble == Trouble::kCordoned;
    machine.node.ready = machine.is_reachable() || now - machine.since < kNotReadyAfter;
    if (machine.node != before)
      undelivered[kNodes].emplace_back([node = machine.node](ClusterState& state) { state.set_node(node); });
  }
  std::erase_if(processes, [](const auto& entry) { return entry.second.pod.is_gone; });
  for (auto& [uid, process] : processes) process.pod.node.empty() ? schedule(process) : run_kubelet(process);
  const auto is_alive = [&](const Process& each) {
    return each.is_training() && !each.works_alone && machines.at(each.pod.node).trouble != Trouble::kOff;
  };
  for (auto& [uid, process] : processes) {
    if (is_alive(process)) wait_for_peers(process);
  }
  for (auto& [uid, process] : processes) {
    if (is_alive(process) && process.hosts.front().pod_uid == uid) train(process);
  }
}

}  // namespace deepscale::op::simulated
