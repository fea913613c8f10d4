#pragma once

// The requests that travel on a channel.

#include <optional>
#include <string>

#include "lib/base/numbers.h"
#include "lib/recovery/agent_protocol.h"

namespace deepscale::rpc {

/// To an agent, which answers with its AgentStatus. A neighbour's probe has none of the parts.
struct Inquiry {
  std::optional<Directive> directive;
  std::optional<Endpoint> report_to;
  /// With `report_to`: the agent is to halt its ranks once it has been cut off for this long.
  std::optional<Seconds> halt_after;
  /// In place of a directive to run, from `changes_between`. An agent that cannot apply them ignores them.
  Json changes;
};

/// To the operator: "look at this pod". It says no more, because the operator checks for itself.
struct Report {
  std::string pod_uid;
};

/// The answer to a Report. The operator does not call an agent that it has given up, which learns of it so.
struct Receipt {
  int ended_attempt = 0;  ///< No rank of this attempt, or of an earlier one, should still run in that pod.
};

/// To the agent of node 0, from another of the attempt. It answers with a LaunchInfo, or null while it has
/// none.
struct LaunchInfoRequest {
  int attempt = 0;
  std::string address;  ///< The caller's.
};

/// What node 0 settles for a node before that starts its ranks.
struct LaunchInfo {
  std::string checkpoint;  ///< Empty if there is none to resume from.
  std::string daemon;      ///< The shell command that mpirun would have run there over ssh.
};

inline void to_json(Json& json, const Inquiry& inquiry) {
  json = Json::object();
  if (inquiry.directive) json["directive"] = *inquiry.directive;
  if (!inquiry.changes.is_null()) json["changes"] = inquiry.changes;
  if (inquiry.report_to) json["reportTo"] = *inquiry.report_to;
  if (inquiry.halt_after) json["haltAfter"] = inquiry.halt_after->count();
}

inline void from_json(const Json& json, Inquiry& inquiry) {
  if (json.contains("directive")) inquiry.directive = json["directive"].get<Directive>();
  inquiry.changes = at_path(json, "changes");
  if (json.contains("reportTo")) inquiry.report_to = json["reportTo"].get<Endpoint>();
  if (json.contains("haltAfter")) inquiry.halt_after = Seconds(json["haltAfter"].get<double>());
}

/// The answer to an Inquiry.
inline std::optional<AgentStatus> status_in(const std::optional<Json>& answer) {
  try {
    return answer ? std::optional(answer->get<AgentStatus>()) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;  // an agent that talks nonsense is as good as silent
  }
}

inline void to_json(Json& json, const LaunchInfoRequest& request) {
  json = {{"brief", request.address}, {"attempt", request.attempt}};
}
inline void from_json(const Json& json, LaunchInfoRequest& request) {
  request = {exact_int(json.at("attempt")), json.at("brief")};
}
inline bool is_launch_info_request(const Json& json) { return json.contains("brief"); }

inline void to_json(Json& json, const LaunchInfo& info) {
  json = {{"checkpoint", info.checkpoint}, {"daemon", info.daemon}};
}
inline void from_json(const Json& json, LaunchInfo& info) {
  info = {json.at("checkpoint"), json.at("daemon")};
}

inline void to_json(Json& json, const Report& report) { json = {{"pod", report.pod_uid}}; }
inline void from_json(const Json& json, Report& report) { report.pod_uid = json.at("pod"); }

inline void to_json(Json& json, const Receipt& receipt) { json = {{"endedAttempt", receipt.ended_attempt}}; }
inline void from_json(const Json& json, Receipt& receipt) {
  receipt.ended_attempt = static_cast<int>(integer_at(json, "endedAttempt"));
}

}  // namespace deepscale::rpc
