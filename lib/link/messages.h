#pragma once

// The two requests that travel on a channel.

#include <optional>
#include <string>

#include "core/recovery/agent_state.h"

namespace deepscale::link {

/// To an agent, which answers with its AgentStatus. A neighbour's probe has neither part.
struct Inquiry {
  std::optional<Directive> directive;
  std::optional<Endpoint> report_to;
};

/// To the operator: "look at this pod". It says no more, because the operator checks for itself.
struct Report {
  std::string pod_uid;
};

inline void to_json(Json& json, const Inquiry& inquiry) {
  json = Json::object();
  if (inquiry.directive) json["directive"] = *inquiry.directive;
  if (inquiry.report_to) json["reportTo"] = *inquiry.report_to;
}

inline void from_json(const Json& json, Inquiry& inquiry) {
  if (json.contains("directive")) inquiry.directive = json["directive"].get<Directive>();
  if (json.contains("reportTo")) inquiry.report_to = json["reportTo"].get<Endpoint>();
}

inline void to_json(Json& json, const Report& report) { json = {{"pod", report.pod_uid}}; }
inline void from_json(const Json& json, Report& report) { report.pod_uid = json.at("pod"); }

}  // namespace deepscale::link
