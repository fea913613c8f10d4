#include "operator/objects/children.h"

#include "core/format.h"
#include "core/text.h"

namespace deepscale::op {
namespace {

Json child(const Job& job, const char* kind, const std::string& name, Json metadata = {}) {
  metadata["name"] = name;
  metadata["labels"][kJobLabel] = job.name;
  metadata["ownerReferences"] = Json::array({{{"apiVersion", kApiVersion},
                                              {"kind", kJobKind},
                                              {"name", job.name},
                                              {"uid", job.uid},
                                              {"controller", true}}});
  return {{"apiVersion", "v1"}, {"kind", kind}, {"metadata", metadata}};
}

}  // namespace

Json pod_object(const Job& job, int rank, const std::string& node, int generation, const std::string& group) {
  const size_t digits = std::max<size_t>(2, std::to_string(job.spec.nodes - 1).size());
  const std::string suffix = short_hash(formatted("{} {}", job.uid, generation), 6);
  Json pod =
      child(job, "Pod", formatted("{}-{:0{}}-{}", job.name, rank, digits, suffix), job.blueprint.metadata);
  pod["metadata"]["annotations"].update({{kPlannedRankAnnotation, std::to_string(rank)},
                                         {kGenerationAnnotation, std::to_string(generation)},
                                         {kBlueprintAnnotation, job.blueprint.hash}});
  pod["spec"] = job.blueprint.spec;
  if (!group.empty()) pod["metadata"]["labels"][kPodGroupLabel] = group;
  if (node.empty()) return pod;
  pod["metadata"]["labels"][kRankLabel] = std::to_string(rank);
  pod["metadata"]["annotations"][kNodeAnnotation] = node;
  for (Json& term : pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                       ["nodeSelectorTerms"]) {
    term["matchFields"].back().update({{"operator", "In"}, {"values", Json::array({node})}});
  }
  return pod;
}

Json key_secret_object(const Job& job, const std::string& key) {
  Json secret = child(job, "Secret", job.blueprint.key_secret);
  secret["immutable"] = true;
  secret["stringData"]["key"] = key;
  return secret;
}

Json hostfile_object(const Job& job, const std::string& hostfile) {
  Json config_map = child(job, "ConfigMap", job.name + "-hostfile");
  config_map["data"]["hostfile"] = hostfile;
  return config_map;
}

Json event_object(const Job& job, const Event& event, Time now) {
  const std::string time = format_time(std::chrono::floor<std::chrono::seconds>(now));
  // Events of one second are listed by name.
  const auto nanoseconds =
      std::chrono::duration_cast<std::chrono::nanoseconds>(now.time_since_epoch()).count();
  return {{"apiVersion", "v1"},
          {"kind", "Event"},
          {"metadata", {{"name", formatted("{}.{:x}", job.name, nanoseconds)}}},
          {"involvedObject",
           {{"apiVersion", kApiVersion},
            {"kind", kJobKind},
            {"namespace", job.ns},
            {"name", job.name},
            {"uid", job.uid}}},
          {"type", event.is_warning ? "Warning" : "Normal"},
          {"reason", event.reason},
          {"message", event.message},
          {"source", {{"component", "deepscale"}}},
          {"firstTimestamp", time},
          {"lastTimestamp", time},
          {"count", 1}};
}

}  // namespace deepscale::op
