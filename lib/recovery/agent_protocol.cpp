#include "lib/recovery/agent_protocol.h"

#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

namespace deepscale {

NLOHMANN_JSON_SERIALIZE_ENUM(Directive::Kind, {{Directive::Kind::kHalt, "halt"},
                                               {Directive::Kind::kRun, "run"},
                                               {Directive::Kind::kSave, "save"},
                                               {Directive::Kind::kExit, "exit"}})
NLOHMANN_JSON_SERIALIZE_ENUM(AgentStatus::State, {{AgentStatus::State::kIdle, "idle"},
                                                  {AgentStatus::State::kRunning, "running"},
                                                  {AgentStatus::State::kSucceeded, "succeeded"},
                                                  {AgentStatus::State::kFailed, "failed"}})

namespace {

/// Whether a directive to run names a spare that the running agent of a job of one node does not use yet.
bool lacks_partner(const AgentStatus& status, const Directive& directive) {
  return status.partner && status.attempt == directive.attempt &&
         status.state == AgentStatus::State::kRunning && directive.hosts.size() == 1 &&
         !directive.others.empty() && *status.partner != directive.partner_of(0)->pod_uid;
}

}  // namespace

const Endpoint* Directive::partner_of(size_t node_rank) const {
  if (hosts.size() == 1) return others.empty() ? nullptr : &others.front();
  return &hosts[(node_rank < partners.size() ? partners[node_rank] : node_rank + 1) % hosts.size()];
}

bool has_followed(const AgentStatus& status, const Directive& directive) {
  switch (directive.kind) {
    case Directive::Kind::kHalt:
      return status.attempt > directive.attempt || status.state != AgentStatus::State::kRunning;
    case Directive::Kind::kRun:
      return (status.attempt >= directive.attempt && !lacks_partner(status, directive)) || status.terminating;
    case Directive::Kind::kSave:
      return status.attempt != directive.attempt || status.state != AgentStatus::State::kRunning ||
             status.saving;
    case Directive::Kind::kExit:
      return false;
  }
  return false;
}

Json changes_between(const Directive& known, const Directive& wanted) {
  return {{"to", short_hash(to_text(known), 16)}, {"patch", Json::diff(known, wanted)}};
}

std::optional<Directive> with_changes(const Directive& known, const Json& changes) {
  if (text_at(changes, "to") != short_hash(to_text(known), 16)) return std::nullopt;
  return Json(known).patch(changes.at("patch")).get<Directive>();
}

int attempts_ended_by(const Directive& directive) {
  return directive.kind == Directive::Kind::kHalt ? directive.attempt : directive.attempt - 1;
}

int blame(const RankExit& exit) {
  if (exit.signal == 0 && (exit.code == kExitPeerLost || exit.code == kExitStopped)) return 0;
  return exit.code == kExitFatal ? 2 : 1;
}

std::string hostfile_text(const std::vector<Endpoint>& hosts, int slots) {
  std::string text;
  for (const Endpoint& host : hosts) text += formatted("{} slots={}\n", host.address, slots);
  return text;
}

void to_json(Json& json, const Endpoint& value) {
  json = {{"address", value.address}, {"port", value.port}, {"pod", value.pod_uid}};
}

void from_json(const Json& json, Endpoint& value) {
  value = {json.at("address"), exact_int(json.at("port")), json.at("pod")};
}

void to_json(Json& json, const Directive& value) {
  json = {{"kind", value.kind},          {"attempt", value.attempt},
          {"hosts", value.hosts},        {"masterPort", value.master_port},
          {"exitCode", value.exit_code}, {"fullNodes", value.full_nodes}};
  if (!value.others.empty()) json["others"] = value.others;
  if (!value.partners.empty()) json["partners"] = value.partners;
}

void from_json(const Json& json, Directive& value) {
  value = {json.at("kind"),
           exact_int(json.at("attempt")),
           json.at("hosts"),
           exact_int(json.at("masterPort")),
           exact_int(json.at("exitCode")),
           exact_int(json.at("fullNodes"))};
  for (const Json& other : at_path(json, "others")) value.others.push_back(other);
  for (const Json& partner : at_path(json, "partners")) value.partners.push_back(exact_int(partner));
}

void to_json(Json& json, const Progress& value) {
  json = {{"step", value.step},
          {"steps", value.steps},
          {"resumedStep", value.resumed_step},
          {"checkpointStep", value.checkpoint_step},
          {"loss", value.loss},
          {"tokensPerSecond", value.tokens_per_second},
          {"stepSeconds", value.step_seconds},
          {"saveSeconds", value.save_seconds},
          {"slowNode", value.slow_node}};
  if (const Resumption& resumption = value.resumption; resumption != Resumption()) {
    json["resumption"] = {{"source", resumption.source},
                          {"lastStep", resumption.last_step},
                          {"lastTime", resumption.last_time},
                          {"firstTime", resumption.first_time}};
  }
  if (const MemoryCopyReport& copy = value.copy; copy != MemoryCopyReport())
    json["copy"] = {{"on", copy.is_on},
                    {"whole", copy.is_whole},
                    {"replicated", copy.is_replicated},
                    {"reason", copy.reason}};
  if (const WrongResult& wrong = value.wrong; wrong != WrongResult())
    json["wrong"] = {{"step", wrong.step}, {"node", wrong.node}, {"count", wrong.count}};
}

void from_json(const Json& json, Progress& value) {
  value = {exact_int64(json.at("step")),
           exact_int64(json.at("steps")),
           exact_int64(json.at("resumedStep")),
           exact_int64(json.at("checkpointStep")),
           json.at("loss"),
           json.at("tokensPerSecond"),
           json.at("stepSeconds"),
           json.at("saveSeconds"),
           exact_int(json.at("slowNode"))};
  if (const Json& resumption = at_path(json, "resumption"); !resumption.is_null()) {
    value.resumption = {resumption.at("source"), exact_int64(resumption.at("lastStep")),
                        resumption.at("lastTime"), resumption.at("firstTime")};
  }
  if (const Json& copy = at_path(json, "copy"); !copy.is_null())
    value.copy = {copy.at("on"), copy.at("whole"), copy.at("replicated"), copy.at("reason")};
  if (const Json& wrong = at_path(json, "wrong"); !wrong.is_null())
    value.wrong = {exact_int64(wrong.at("step")), exact_int(wrong.at("node")), exact_int(wrong.at("count"))};
}

void to_json(Json& json, const AgentStatus& value) {
  json = {{"state", value.state},
          {"attempt", value.attempt},
          {"terminating", value.terminating},
          {"progress", value.progress},
          {"hearsNext", value.hears_next},
          {"saving", value.saving},
          {"quietFor", value.quiet_for.count()},
          {"stuck", value.stuck},
          {"unkillable", value.unkillable}};
  if (value.uses_sockets) json["usesSockets"] = true;
  if (value.finished_after > 0) json["finishedAfter"] = value.finished_after;
  if (value.partner) json["partner"] = *value.partner;
  for (const auto& [pod, time] : value.unheard) json["unheard"][pod] = time.count();
  if (const auto& exit = value.failure) {
    json["failure"] = {
        {"rank", exit->rank}, {"code", exit->code}, {"signal", exit->signal}, {"message", exit->message}};
  }
}

void from_json(const Json& json, AgentStatus& value) {
  value = {json.at("state"),       exact_int(json.at("attempt")),
           json.at("terminating"), std::nullopt,
           json.at("progress"),    json.at("hearsNext"),
           json.at("saving"),      Seconds(json.at("quietFor").get<double>()),
           json.at("stuck"),       json.at("unkillable")};
  value.uses_sockets = json.value("usesSockets", false);
  value.finished_after = exact_int(json.value("finishedAfter", Json(0)));
  if (json.contains("partner")) value.partner = json["partner"].get<std::string>();
  for (const auto& [pod, time] : at_path(json, "unheard").items())
    value.unheard[pod] = Seconds(time.get<double>());
  if (const Json& exit = at_path(json, "failure"); !exit.is_null()) {
    value.failure = RankExit{exact_int(exit.at("rank")), exact_int(exit.at("code")),
                             exact_int(exit.at("signal")), exit.at("message")};
  }
}

}  // namespace deepscale
