#include "lib/placement/labels.h"

#include <algorithm>

namespace deepscale {

PackedLabels::PackedLabels(const Labels& labels) {
  const auto append = [this](const std::string& part) {
    return static_cast<uint32_t>(text_.append(part).size());
  };
  entries_.reserve(labels.size());
  for (const auto& [key, value] : labels)
    entries_.push_back({static_cast<uint32_t>(text_.size()), append(key), append(value)});
  text_.shrink_to_fit();
}

std::optional<std::string_view> PackedLabels::find(std::string_view key) const {
  const std::string_view text = text_;
  const auto key_of = [&](const Entry& entry) { return text.substr(entry.key, entry.value - entry.key); };
  const auto found = std::ranges::lower_bound(entries_, key, {}, key_of);
  if (found == entries_.end() || key_of(*found) != key) return std::nullopt;
  return text.substr(found->value, found->end - found->value);
}

}  // namespace deepscale
