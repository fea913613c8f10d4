#include "lib/formats/output/tensor_index.h"

#include <algorithm>
#include <ranges>

#include "lib/base/numbers.h"
#include "lib/formats/tensors/safetensors.h"

namespace deepscale {
namespace {

Shape shape_in(const Json& extents) {
  Shape shape;
  for (const Json& extent : extents.get_ref<const Json::array_t&>()) shape.push_back(exact_int64(extent));
  return shape;
}

Box box_in(const Json& json) { return {shape_in(json.at("offset")), shape_in(json.at("size"))}; }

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

bool is_possible(const ShardRun& run, const Shape& shape) {
  const Range numbers{0, INT32_MAX};
  return lies_inside(run.within, shape) && run.share > 0 && run.share <= INT64_MAX / 2 &&
         run.origin > -run.share && run.origin < element_count(run.within.size) &&
         numbers.contains(run.rank) && numbers.contains(run.stride) && numbers.contains(run.count - 1) &&
         (run.count == 1 || run.stride > 0) &&
         run.count - 1 <= (element_count(run.within.size) - run.origin) / run.share;
}

}  // namespace

std::vector<int64_t> ShardRun::ranks_near(const Box& box) const {
  const std::optional<Box> part = intersect(within, box);
  if (!part) return {};
  Shape last = part->offset;
  for (size_t d = 0; d < last.size(); ++d) last[d] += part->size[d] - 1;
  const Range elements{index_in(within, part->offset) - origin, index_in(within, last) + 1 - origin};
  std::vector<int64_t> ranks;
  for (int64_t i = std::max<int64_t>(0, elements.begin / share); i < count && i * share < elements.end; ++i)
    ranks.push_back(rank + i * stride);
  return ranks;
}

void StoredTensor::add(const ShardRun& run) {
  for (ShardRun& known : runs | std::views::reverse) {
    if (known == run) return;
    const int64_t stride = run.rank - (known.rank + (known.count - 1) * known.stride);
    const auto keeps_stride = [&](const ShardRun& each) { return each.count == 1 || each.stride == stride; };
    if (known.within == run.within && known.share == run.share &&
        known.origin + known.count * known.share == run.origin && stride > 0 && keeps_stride(known) &&
        keeps_stride(run)) {
      known.stride = stride;
      known.count += run.count;
      return;
    }
  }
  runs.push_back(run);
}

Json index_json(const TensorIndex& index) {
  Json tensors = Json::object();
  for (const auto& [name, tensor] : index) {
    Json& entry = tensors[name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}};
    for (const Piece& piece : tensor.pieces) {
      entry["pieces"].push_back({{"file", piece.file},
                                 {"key", piece.key},
                                 {"offset", piece.box.offset},
                                 {"size", piece.box.size},
                                 {"xxh3", piece.checksum}});
    }
    for (const auto& [within, origin, share, rank, stride, count] : tensor.runs)
      entry["runs"].push_back({within.offset, within.size, origin, share, rank, stride, count});
  }
  return tensors;
}

TensorIndex index_in_json(const Json& tensors) {
  TensorIndex index;
  for (const auto& [name, entry] : tensors.items()) {
    StoredTensor& tensor = index[name];
    entry.at("dtype").get_to(tensor.dtype);
    tensor.shape = shape_in(entry.at("shape"));
    for (const Json& piece : at_path(entry, "pieces"))
      tensor.pieces.push_back({piece.at("file"), piece.at("key"), box_in(piece), piece.at("xxh3")});
    for (const Json& run : at_path(entry, "runs")) {
      const auto number = [&](size_t place) { return exact_int64(run.at(place)); };
      tensor.runs.push_back({{shape_in(run.at(0)), shape_in(run.at(1))},
                             number(2),
                             number(3),
                             number(4),
                             number(5),
                             number(6)});
    }
  }
  return index;
}

std::string fault_in(const TensorIndex& index) {
  for (const auto& [name, tensor] : index) {
    if (!has_possible_size(tensor)) return name + " has an impossible type or shape";
    const auto is_inside = [&](const Piece& each) {
      return lies_inside(each.box, tensor.shape) && is_file_name(each.file);
    };
    if (!std::ranges::all_of(tensor.pieces, is_inside) ||
        !std::ranges::all_of(tensor.runs,
                             [&](const ShardRun& each) { return is_possible(each, tensor.shape); }))
      return "a piece of " + name + " lies outside it";
  }
  return "";
}

}  // namespace deepscale
