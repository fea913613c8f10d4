#include "cli/ckpt_summarize/pickled.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/pickle/torch_file.h"

namespace deepscale::inspect {
namespace {

using Kind = Pickled::Kind;

constexpr int kDeepest = 64;
constexpr size_t kMostEntries = 1'000'000;
constexpr size_t kLongestText = 200;
constexpr size_t kLongestList = 16;

std::optional<Json> scalar_of(const Pickled& given) {
  const std::optional<Pickled> unwrapped = numpy_scalar_in(given);
  const Pickled& value = unwrapped ? *unwrapped : given;
  switch (value.kind) {
    case Kind::kNone:
      return Json();
    case Kind::kFlag:
      return Json(value.integer != 0);
    case Kind::kInteger:
      return Json(value.integer);
    case Kind::kFloat:
      return std::isfinite(value.number) ? Json(value.number) : Json(formatted("{}", value.number));
    case Kind::kText:
      return Json(shorten(value.text, kLongestText));
    case Kind::kName:
      return Json(value.name());
    case Kind::kBytes:
      return Json(formatted("<{}>", count_of(value.text.size(), "byte")));
    default:
      return value.name() == "_codecs.encode" ? std::optional(Json("<bytes>")) : std::nullopt;
  }
}

/// The first items of a list of scalars.
std::optional<Json> flat_list_of(const Pickled& list) {
  if (list.kind != Kind::kList) return std::nullopt;
  Json start = Json::array();
  for (const Pickled* item : list.items) {
    const auto scalar = scalar_of(*item);
    if (!scalar) return std::nullopt;
    if (start.size() < kLongestList) start.push_back(*scalar);
  }
  return start;
}

class PickleLister {
 public:
  PickleLister(int top, std::vector<Entry>& entries) : top_(top), entries_(entries) {}

  void list_root(const Pickled& root) {
    const bool is_dict = root.kind == Kind::kDict || is_plain_dict(root);
    if (!is_dict) return list(root, "(root)", top_);
    listed_[&root] = "(root)";
    list_items(root, top_);
  }

 private:
  /// A state dict's only attribute is the versions of its modules.
  static bool is_plain_dict(const Pickled& value) {
    return value.kind == Kind::kCall && value.name() == "collections.OrderedDict" &&
           value.arguments->items.empty();
  }

  /// Shared lists are looked at anew wherever they stand, so the work is limited as well as the result.
  void spend(size_t work) {
    work_ += work;
    if (work_ > 20 * kMostEntries || entries_.size() >= kMostEntries) {
      throw InputError(
          "holds more than a million entries or 300 MB of them, which is more than this tool lists");
    }
  }

  std::string key_of(const Pickled& key) {
    spend(key.items.size());
    if (key.kind == Kind::kText) return shorten(key.text, kLongestText);
    const auto flat = key.kind == Kind::kList ? flat_list_of(key) : scalar_of(key);
    return flat ? shorten(to_text(*flat), kLongestText) : "<object>";
  }

  void list(const Pickled& value, const std::string& key, int depth) {
    if (depth - top_ > kDeepest) throw InputError(formatted("is nested more than {} deep", kDeepest));
    spend(1);
    Entry entry{.depth = depth, .key = key};
    if (const auto earlier = listed_.find(&value); earlier != listed_.end()) {
      entry.kind = Entry::Kind::kRepeat;
      entry.value = earlier->second;
    } else if (!fill_leaf(value, entry)) {
      entry.kind = Entry::Kind::kGroup;
      if (!value.items.empty() || value.state != nullptr || !is_dict_or_list(value)) listed_[&value] = key;
      add(std::move(entry));
      return list_members(value, depth + 1);
    }
    add(std::move(entry));
  }

  /// A few bytes of a pickle can repeat a long value.
  void add(Entry entry) {
    spend((entry.key.size() + entry.type.size() + to_text(entry.value).size()) / 16 + entry.shape.size());
    entries_.push_back(std::move(entry));
  }

  static bool is_dict_or_list(const Pickled& value) {
    return value.arguments == nullptr || is_plain_dict(value);
  }

  /// Sets the entry's type in any case.
  bool fill_leaf(const Pickled& value, Entry& entry) {
    if (auto tensor = tensor_in(value)) {
      entry.kind = Entry::Kind::kTensor;
      entry.type = tensor->dtype;
      entry.shape = std::move(tensor->shape);
      entry.bytes = tensor->bytes;
      spend(tensor->place.size() / 16);
      entry.is_counted = !tensor->place.empty() && places_.insert(tensor->place).second;
      return true;
    }
    if (const auto scalar = scalar_of(value)) {
      entry.value = *scalar;
      if (value.kind == Kind::kText && value.text.size() > kLongestText) entry.length = value.text.size();
      return true;
    }
    const Pickled* list = &value;
    if (!is_dict_or_list(value)) {
      entry.type = value.name().empty() ? "object" : value.name();
      if (value.state != nullptr || !value.items.empty()) return false;
      list = value.arguments;  // as of an enum; or, with one list, of a torch.Size or a set
      if (list->items.size() == 1 && (*list)[0].kind == Kind::kList) list = &(*list)[0];
    }
    spend(list->items.size());
    const auto flat = flat_list_of(*list);
    if (!flat && entry.type.empty()) entry.type = value.kind == Kind::kList ? "list" : "dict";
    if (flat) entry.value = *flat;
    if (flat && list->items.size() > kLongestList) entry.length = list->items.size();
    return flat.has_value();
  }

  void list_members(const Pickled& value, int depth) {
    list_items(value, depth);
    if (is_dict_or_list(value)) return;
    if (!value.arguments->items.empty()) list(*value.arguments, "(arguments)", depth);
    if (value.state == nullptr) return;
    if (value.state->kind == Kind::kDict) return list_items(*value.state, depth);
    list(*value.state, "(state)", depth);
  }

  void list_items(const Pickled& value, int depth) {
    for (size_t i = 0; i < value.items.size(); ++i) {
      const std::string key = value.has_keys ? key_of(value[i++]) : std::to_string(i);
      list(value[i], key, depth);
    }
  }

  int top_;
  std::vector<Entry>& entries_;
  std::map<const Pickled*, std::string> listed_;
  std::set<std::string> places_;
  size_t work_ = 0;
};

}  // namespace

void list_pickled(const Pickled& root, int depth, std::vector<Entry>& entries) {
  PickleLister(depth, entries).list_root(root);
}

}  // namespace deepscale::inspect
