#include "lib/formats/output/manifest.h"

#include <ranges>
#include <utility>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/storage/checksum.h"
#include "lib/storage/json_file.h"

namespace deepscale {
namespace {

constexpr std::string_view kFormat = "deepscale-checkpoint";

// The manifest starts with the checksum of all the text that follows it, so checking it does not depend on
// how any release prints JSON.
constexpr std::string_view kChecksumStart = R"({"xxh3":")";
constexpr size_t kCheckedFrom = kChecksumStart.size() + 16;

TensorIndex checked_index(const Json& tensors, const std::string& source) {
  TensorIndex index = index_in_json(tensors);
  if (const std::string fault = fault_in(index); !fault.empty())
    throw DamagedCheckpoint(source + ": " + fault);
  return index;
}

/// Those of consecutive ranks are one list, which begins with the first rank.
Json shards_json(const std::map<int64_t, std::string>& shards) {
  Json lists = Json::array();
  for (int64_t next = -1; const auto& [rank, sum] : shards) {
    if (std::exchange(next, rank + 1) != rank) lists.push_back({{"rank", rank}});
    lists.back()["xxh3"].push_back(sum);
  }
  return lists;
}

std::map<int64_t, std::string> shards_in(const Json& lists) {
  std::map<int64_t, std::string> shards;
  for (const Json& list : lists) {
    for (int64_t rank = exact_int(list.at("rank")); const Json& sum : list.at("xxh3")) shards[rank++] = sum;
  }
  return shards;
}

}  // namespace

void refuse_own_module(const Manifest& manifest, const std::string& location) {
  if (!manifest.identity.contains("module")) return;
  throw InputError(
      formatted("{} is a checkpoint of the Python module {}. Load it in your script, and save the trainer's "
                "state_dict()",
                location, text_at(manifest.identity, "module")));
}

std::string manifest_text(const Manifest& manifest) {
  Json body = {{"format", kFormat},
               {"version", kCheckpointVersion},
               {"step", manifest.step},
               {"optimizerSteps", manifest.optimizer_steps},
               {"identity", manifest.identity},
               {"config", manifest.config},
               {"shards", shards_json(manifest.shards)},
               {"tensors", index_json(manifest.tensors)}};
  if (!manifest.source.empty()) body["source"] = manifest.source;
  if (!manifest.use.end_tokens.empty()) body["endTokens"] = manifest.use.end_tokens;
  if (!manifest.use.chat_template.empty()) body["chatTemplate"] = manifest.use.chat_template;
  if (!manifest.use.tokenizer_class.empty()) body["tokenizerClass"] = manifest.use.tokenizer_class;
  for (const auto& [id, token] : manifest.use.tokens) body["tokens"][std::to_string(id)] = token;
  if (manifest.dtype != "F32") body["sourceDtype"] = manifest.dtype;
  if (!manifest.metrics.is_null()) body["metrics"] = manifest.metrics;
  if (!manifest.metrics_tail.is_null()) body["metricsTail"] = manifest.metrics_tail;
  if (const auto& scale = manifest.loss_scale) {
    body["lossScale"] = {{"scale", scale->scale}, {"cleanSteps", scale->clean_steps}};
    if (scale->overflows > 0) body["lossScale"]["overflows"] = scale->overflows;
  }
  const std::string checked = "\"," + to_text(body).substr(1) + "\n";
  return std::string(kChecksumStart) + checksum(bytes_of(checked)) + checked;
}

Manifest parse_manifest(std::string_view text, const std::string& source) {
  if (text.size() < kCheckedFrom ||
      !text.starts_with(std::string(kChecksumStart) + checksum(bytes_of(text.substr(kCheckedFrom))))) {
    throw DamagedCheckpoint(source + ": does not match its checksum");
  }
  const Json json = parse_json(text, source);
  if (const int64_t version = integer_at(json, "version"); version > kCheckpointVersion) {
    throw InputError(
        formatted("{}: has format version {}, and this release reads up to {}. Upgrade DeepScale", source,
                  version, kCheckpointVersion));
  }
  try {
    Manifest manifest{exact_int64(json.at("step")), exact_int64(json.at("optimizerSteps")),
                      json.at("identity"), json.at("config")};
    manifest.tensors = checked_index(json.at("tensors"), source);
    manifest.source = text_at(json, "source");
    manifest.use = model_use_in(json);
    manifest.metrics = at_path(json, "metrics");
    manifest.metrics_tail = at_path(json, "metricsTail");
    if (const std::string dtype = text_at(json, "sourceDtype"); dtype == "BF16" || dtype == "F16")
      manifest.dtype = dtype;
    if (const Json& scale = at_path(json, "lossScale"); !scale.is_null()) {
      manifest.loss_scale = {scale.at("scale"), exact_int64(scale.at("cleanSteps")),
                             integer_at(scale, "overflows")};
    }
    manifest.shards = shards_in(at_path(json, "shards"));
    return manifest;
  } catch (const Json::exception& error) {
    throw DamagedCheckpoint(formatted("{}: {}", source, error.what()));
  }
}

TensorIndex parse_index(std::string_view text, const std::string& source) {
  try {
    return checked_index(parse_json(text, source), source);
  } catch (const Json::exception& error) {
    throw DamagedCheckpoint(formatted("{}: {}", source, error.what()));
  }
}

std::string merge_manifests(const std::vector<std::string>& texts) {
  const std::string source = "the manifest of a shard";
  Manifest whole = parse_manifest(texts.front(), source);
  for (const std::string& text : texts | std::views::drop(1)) {
    Manifest part = parse_manifest(text, source);
    whole.shards.merge(part.shards);
    for (const auto& [name, tensor] : part.tensors) {
      StoredTensor& known = whole.tensors.try_emplace(name, tensor.dtype, tensor.shape).first->second;
      for (const ShardRun& run : tensor.runs) known.add(run);
    }
  }
  return manifest_text(whole);
}

std::string shard_manifest_text(Manifest manifest, int rank) {
  if (rank == 0) return manifest_text(manifest);
  return manifest_text(
      {.step = manifest.step, .tensors = std::move(manifest.tensors), .shards = std::move(manifest.shards)});
}

}  // namespace deepscale
