#include "lib/formats/output/manifest.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/formats/tensors/safetensors.h"
#include "lib/storage/checksum.h"
#include "lib/storage/json_file.h"

namespace deepscale {
namespace {

constexpr std::string_view kFormat = "deepscale-checkpoint";

// The manifest starts with the checksum of all the text that follows it, so checking it does not depend on
// how any release prints JSON.
constexpr std::string_view kChecksumStart = R"({"xxh3":")";
constexpr size_t kCheckedFrom = kChecksumStart.size() + 16;

Json to_json(const TensorIndex& index) {
  Json tensors = Json::object();
  for (const auto& [name, tensor] : index) {
    Json pieces = Json::array();
    for (const Piece& piece : tensor.pieces) {
      pieces.push_back({{"file", piece.file},
                        {"key", piece.key},
                        {"offset", piece.box.offset},
                        {"size", piece.box.size},
                        {"xxh3", piece.checksum}});
    }
    tensors[name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"pieces", pieces}};
  }
  return tensors;
}

Shape shape_in(const Json& extents) {
  Shape shape;
  for (const Json& extent : extents.get_ref<const Json::array_t&>()) shape.push_back(exact_int64(extent));
  return shape;
}

void add_tensors(const Json& tensors, TensorIndex& index) {
  for (const auto& [name, entry] : tensors.items()) {
    StoredTensor& tensor = index[name];
    entry.at("dtype").get_to(tensor.dtype);
    tensor.shape = shape_in(entry.at("shape"));
    for (const Json& piece : entry.at("pieces")) {
      tensor.pieces.push_back({piece.at("file"),
                               piece.at("key"),
                               {shape_in(piece.at("offset")), shape_in(piece.at("size"))},
                               piece.at("xxh3")});
    }
  }
}

bool lies_inside(const Box& box, const Shape& shape) {
  if (box.offset.size() != shape.size() || box.size.size() != shape.size()) return false;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (box.offset[d] < 0 || box.size[d] < 0 || box.size[d] > shape[d] ||
        box.offset[d] > shape[d] - box.size[d]) {
      return false;
    }
  }
  return true;
}

/// Whether the bits of the tensor, and of any box in it, can be counted.
bool has_possible_size(const StoredTensor& tensor) {
  auto bits = static_cast<int64_t>(8 * dtype_size(tensor.dtype));
  return bits > 0 && std::ranges::all_of(tensor.shape, [&](int64_t extent) {
           return extent >= 0 && !__builtin_mul_overflow(bits, std::max<int64_t>(extent, 1), &bits);
         });
}

bool is_file_name(const std::string& name) {
  return !name.empty() && name.size() < 256 && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

void check_pieces(const TensorIndex& index, const std::string& source) {
  for (const auto& [name, tensor] : index) {
    if (!has_possible_size(tensor))
      throw DamagedCheckpoint(formatted("{}: {} has an impossible type or shape", source, name));
    for (const Piece& piece : tensor.pieces) {
      if (!lies_inside(piece.box, tensor.shape) || !is_file_name(piece.file)) {
        throw DamagedCheckpoint(formatted("{}: a piece of {} lies outside it", source, name));
      }
    }
  }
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
               {"tensors", to_json(manifest.tensors)}};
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
    add_tensors(json.at("tensors"), manifest.tensors);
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
    check_pieces(manifest.tensors, source);
    return manifest;
  } catch (const Json::exception& error) {
    throw DamagedCheckpoint(formatted("{}: {}", source, error.what()));
  }
}

std::string index_text(const TensorIndex& index) { return to_text(to_json(index)); }

void merge_index(std::string_view text, TensorIndex& into) { add_tensors(Json::parse(text), into); }

}  // namespace deepscale
