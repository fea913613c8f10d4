#include "cli/ckpt_summarize/summary.h"

#include <algorithm>
#include <set>

#include "cli/ckpt_summarize/pickled.h"
#include "lib/base/encoding.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/base/url.h"
#include "lib/formats/output/best.h"
#include "lib/formats/output/checkpoint.h"
#include "lib/formats/output/generation.h"
#include "lib/formats/output/shard.h"
#include "lib/formats/pickle/torch_file.h"
#include "lib/formats/tensors/safetensors_layout.h"
#include "lib/storage/anywhere.h"

namespace deepscale::inspect {
namespace {

/// PyTorch's name for a type of safetensors.
std::string torch_dtype(const std::string& dtype) {
  if (dtype == "BOOL") return "bool";
  if (dtype == "F8_E4M3") return "float8_e4m3fn";
  if (dtype == "F8_E5M2") return "float8_e5m2";
  if (dtype == "F8_E8M0") return "float8_e8m0fnu";
  if (dtype.find('_') != std::string::npos || dtype == "F4")
    return dtype;  // PyTorch has none, or counts pairs
  for (const auto& [letters, name] :
       {std::pair{"BF", "bfloat"}, {"F", "float"}, {"I", "int"}, {"U", "uint"}, {"C", "complex"}}) {
    if (dtype.starts_with(letters)) return name + dtype.substr(std::strlen(letters));
  }
  return dtype;
}

void add_tensor(const std::string& key, const std::string& dtype, const Shape& shape, int depth,
                Summary& summary) {
  summary.entries.push_back({.depth = depth,
                             .key = key,
                             .kind = Entry::Kind::kTensor,
                             .type = torch_dtype(dtype),
                             .shape = shape,
                             .bytes = element_count(shape) * static_cast<int64_t>(dtype_bits(dtype)) / 8});
}

void add_json(const std::string& key, const Json& value, int depth, Summary& summary) {
  if (!value.is_object()) {
    const bool is_text = value.is_string();
    summary.entries.push_back(
        {.depth = depth, .key = key, .value = is_text ? Json(shorten(text_at(value, ""), 200)) : value});
    return;
  }
  summary.entries.push_back({.depth = depth, .key = key, .kind = Entry::Kind::kGroup, .type = "dict"});
  for (const auto& [name, item] : value.items()) add_json(name, item, depth + 1, summary);
}

void add_safetensors(const fs::path& path, const FileRange& file, int depth, Summary& summary) {
  const std::map<std::string, TensorView> tensors = parse_safetensors(file, path);
  const Json header = Json::parse(file.read(8, ByteReader(file.read(0, 8).text()).number(8)).text());
  if (header.contains("__metadata__")) add_json("__metadata__", header["__metadata__"], depth, summary);
  for (const auto& [name, tensor] : tensors)
    add_tensor(name, tensor.info.dtype, tensor.info.shape, depth, summary);
}

std::string why_foreign(std::string_view bytes) {
  if (bytes.empty()) return "is empty. Copy or save it again";
  if (bytes.starts_with("version https://git-lfs"))
    return "is a Git LFS pointer, not the weights. Run git lfs pull";
  for (const auto& [start, kind] : {std::pair{"GGUF", "a GGUF file"},
                                    {"\x89HDF", "an HDF5 file"},
                                    {"\x93NUMPY", "a NumPy array"},
                                    {"\x1f\x8b", "packed with gzip"}}) {
    if (bytes.starts_with(start))
      return formatted("is {}. This tool reads torch.save, safetensors and DeepScale checkpoints", kind);
  }
  return "is neither a torch.save file, nor safetensors, nor a DeepScale checkpoint";
}

/// Returns its format.
std::string add_file(const fs::path& path, int depth, Summary& summary) {
  const FileRange file = FileRange::open(path);
  summary.file_bytes += static_cast<int64_t>(file.size());
  // A header's length may start with the bytes that a pickle does, so this test comes first.
  if (file.read(4, 5).text() == std::string_view("\0\0\0\0{", 5)) {
    add_safetensors(path, file, depth, summary);
    return "safetensors";
  }
  const MappedFile whole(path);
  const std::string_view bytes = text_of(whole.bytes());
  try {
    if (!looks_like_torch_file(bytes)) throw InputError(why_foreign(bytes));
    const TorchFile torch = read_torch_file(bytes);
    list_pickled(torch.pickle.root(), depth, summary.entries);
    return std::string(torch.format);
  } catch (const InputError& error) {
    throw InputError(formatted("{}: {}", path.string(), error.what()));
  }
}

Summary summarize_checkpoint(const fs::path& folder) {
  const Manifest manifest = CheckpointReader(folder).manifest();
  Summary summary{folder, "deepscale", static_cast<int64_t>(anywhere::file_size(folder / kManifestName))};
  add_json("step", manifest.step, 0, summary);
  add_json("optimizerSteps", manifest.optimizer_steps, 0, summary);
  if (manifest.loss_scale) add_json("lossScale", manifest.loss_scale->scale, 0, summary);
  add_json("identity", manifest.identity, 0, summary);
  std::set<std::string> shards;
  for (const auto& [rank, sum] : manifest.shards) shards.insert(shard_name(rank));
  for (const auto& [name, tensor] : manifest.tensors) {
    add_tensor(name, tensor.dtype, tensor.shape, 0, summary);
    for (const Piece& piece : tensor.pieces) shards.insert(piece.file);
  }
  for (const std::string& shard : shards) {
    read_safetensors(folder / shard);  // which must be whole
    summary.file_bytes += static_cast<int64_t>(anywhere::file_size(folder / shard));
  }
  return summary;
}

/// In the folder itself or, if it has none, as Megatron's do, in those just below.
std::vector<fs::path> checkpoint_files(const fs::path& folder, bool may_descend) {
  static const std::set<fs::path> extensions = {".bin", ".ckpt", ".pt", ".pth", ".safetensors"};
  std::vector<fs::path> files;
  std::vector<fs::path> below;
  for (const fs::path& entry : anywhere::entries(folder)) {
    if (anywhere::is_directory(entry) && may_descend) {
      std::ranges::move(checkpoint_files(entry, false), std::back_inserter(below));
    } else if (!anywhere::is_directory(entry) && extensions.contains(entry.extension())) {
      files.push_back(entry);
    }
  }
  if (files.empty()) files = std::move(below);
  std::ranges::sort(files);
  return files;
}

Summary summarize_folder(fs::path folder) {
  if (const fs::path own = checkpoint_at(folder); !own.empty()) return summarize_checkpoint(own);
  const OutputFolder output(folder);
  if (const auto steps = output.checkpoint_steps(); !steps.empty())
    return summarize_checkpoint(output.checkpoint(steps.front()));
  if (anywhere::is_regular_file(folder / "latest")) {  // DeepSpeed's name of its newest save
    const std::string tag = decode_text(read_file(folder / "latest", 4096));
    const fs::path newest = folder / fs::path(tag.substr(0, tag.find('\n'))).filename();
    if (checkpoint_files(folder, false).empty() && anywhere::is_directory(newest)) folder = newest;
  }
  Summary summary{folder, "folder"};
  for (const fs::path& file : checkpoint_files(folder, true)) {
    const size_t heading = summary.entries.size();
    summary.entries.push_back({.key = file.lexically_relative(folder), .kind = Entry::Kind::kGroup});
    const std::string format = add_file(file, 1, summary);
    summary.entries[heading].type = format;
  }
  if (summary.entries.empty()) {
    throw InputError(
        folder.string() +
        ": holds no checkpoint: no manifest.json, and no .pt, .pth, .bin, .ckpt or .safetensors file");
  }
  return summary;
}

}  // namespace

Summary summarize(const fs::path& path) {
  check_path_or_s3("the checkpoint", path.string());
  const anywhere::KeepListings listings;
  if (anywhere::is_directory(path)) return summarize_folder(path);
  if (path.filename() == kManifestName && is_s3(path)) return summarize_folder(path.parent_path());
  if (path.filename() == kManifestName) return summarize_checkpoint(anywhere::absolute(path).parent_path());
  Summary summary{path};
  summary.format = add_file(path, 0, summary);
  return summary;
}

}  // namespace deepscale::inspect
