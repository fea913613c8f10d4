#pragma once

// What an agent is told, and what it says of itself.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/recovery/rank_protocol.h"

namespace deepscale {

/// Where an agent in a pod listens.
inline constexpr int kAgentPort = 8471;

inline constexpr Seconds kKillPatience{60};

/// An agent that is cut off has killed a user's ranks at most this long after the job's `nodeTimeout`.
inline constexpr Seconds kSelfHaltMargin{3};

/// Where an agent or the operator listens. The pod's UID is named too, since addresses are reused.
struct Endpoint {
  std::string address;
  int port = 0;
  std::string pod_uid;

  bool operator==(const Endpoint&) const = default;
};

/// The state in which a job's agents should be. It is sent until each shows it, so it may arrive twice.
struct Directive {
  enum class Kind {
    kHalt,  ///< Kill the ranks of `attempt` and of earlier ones, and wait.
    kRun,   ///< Start the ranks, unless `attempt` is no higher than the last.
    kSave,  ///< Send SIGTERM to the ranks of `attempt`, so that they save and stop.
    kExit,  ///< The job is over: kill any ranks and exit with `exit_code`.
  };
  Kind kind = Kind::kHalt;
  int attempt = 0;
  std::vector<Endpoint> hosts;  ///< In rank order. Each agent finds its node rank by its pod's UID.
  int master_port = 0;
  int exit_code = 0;
  int full_nodes = 0;  ///< More than `hosts` while the job is shrunk.
  /// The job's other agents: spares, and those that a smaller attempt has left out. They may hold copies.
  std::vector<Endpoint> others;
  std::vector<int> partners;  ///< For each host, the one that keeps its copy. If empty, that is the next.

  /// The agent to which that node sends its copy, or null. A job of one node sends it to a spare.
  const Endpoint* partner_of(size_t node_rank) const;

  bool operator==(const Directive&) const = default;
};

struct RankExit {
  int rank = 0;
  int code = 0;         ///< 128 plus the number, for a signal.
  int signal = 0;       ///< 0 if it exited by itself.
  std::string message;  ///< The error that it reported, or else its last lines.

  bool operator==(const RankExit&) const = default;
};

struct AgentStatus {
  /// In an attempt that the operator has not ended, kIdle means that the agents have halted it by themselves.
  enum class State { kIdle, kRunning, kSucceeded, kFailed };
  State state = State::kIdle;
  int attempt = 0;
  bool terminating = false;         ///< The agent got SIGTERM.
  std::optional<RankExit> failure;  ///< Of this node's ranks, the one most to blame.
  Progress progress;
  bool hears_next = false;  ///< Its last probe of the next agent in rank order was answered.
  bool saving = false;      ///< It has followed Directive::Kind::kSave.
  Seconds quiet_for{};      ///< Since the attempt's start, or a rank's last step or line.
  /// A rank that is visibly stuck, for a person: "rank 3 is stopped by a signal".
  std::string stuck;
  bool unkillable = false;  ///< A rank has outlived SIGKILL by kKillPatience.
  /// The attempt's agents that it has been failing to reach, by pod UID, and for how long.
  std::map<std::string, Seconds> unheard;
  bool uses_sockets = false;  ///< NCCL has chosen TCP for the attempt's traffic between nodes.
  /// How many of the agents that follow it in rank order, round the ring, it knows to have succeeded. Thus a
  /// node's success outlasts the node while no operator is there to hear of it.
  int finished_after = 0;
  /// In a job of one node, the pod UID of the spare that gets its copy, or "". Absent until it has run.
  std::optional<std::string> partner;

  bool is_stopping() const { return terminating || saving; }
  bool operator==(const AgentStatus&) const = default;
};

/// Whether an agent with this status has no more need of the directive.
bool has_followed(const AgentStatus& status, const Directive& directive);

/// What makes the one directive of the other. Its size goes by what differs, and not by the number of hosts.
Json changes_between(const Directive& known, const Directive& wanted);
/// Nothing if the changes are to another directive.
std::optional<Directive> with_changes(const Directive& known, const Json& changes);

/// The latest attempt that the directive shows to be over.
int attempts_ended_by(const Directive& directive);

/// How well an exit explains a failed attempt. A rank that only lost its peers or stopped with them has 0.
int blame(const RankExit& exit);

/// A line "ADDRESS slots=N" for each host.
std::string hostfile_text(const std::vector<Endpoint>& hosts, int slots);

// The `from_json` functions throw Json::exception for a value of another shape. Fields that an earlier
// release's agents and ranks do not send are optional.
void to_json(Json& json, const Endpoint& value);
void from_json(const Json& json, Endpoint& value);
void to_json(Json& json, const Directive& value);
void from_json(const Json& json, Directive& value);
void to_json(Json& json, const Progress& value);
void from_json(const Json& json, Progress& value);
void to_json(Json& json, const AgentStatus& value);
void from_json(const Json& json, AgentStatus& value);

}  // namespace deepscale
