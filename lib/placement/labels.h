#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace deepscale {

using Labels = std::map<std::string, std::string, std::less<>>;

/// Labels that are only looked up, in a third of a map's memory. A cloud's Node has up to a hundred.
class PackedLabels {
 public:
  PackedLabels() = default;
  PackedLabels(const Labels& labels);

  std::optional<std::string_view> find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key).has_value(); }

  bool operator==(const PackedLabels&) const = default;

 private:
  /// Offsets into `text_`.
  struct Entry {
    uint32_t key = 0;
    uint32_t value = 0;
    uint32_t end = 0;

    bool operator==(const Entry&) const = default;
  };

  std::string text_;
  std::vector<Entry> entries_;  // in the order of the keys
};

}  // namespace deepscale
