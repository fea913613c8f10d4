#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

namespace deepscale {

/// Reads one JSON object that a user wrote. Every method throws an InputError that names the field's
/// whole path. A null value counts as absent, as in Kubernetes; without a fallback a field is required.
/// The object must outlive the reader.
class Fields {
 public:
  using Names = std::vector<std::string_view>;
  static constexpr int64_t kLargest = 2147483647;

  Fields(const Json& object, std::string path);

  /// Refuses every field that is not among `known`, suggesting the nearest.
  void allow_only(const Names& known) const;

  bool has(std::string_view key) const { return !raw(key).is_null(); }
  const Json& raw(std::string_view key) const;
  Fields object(std::string_view key) const;
  Fields object(std::string_view key, const Names& known) const;

  int64_t integer(std::string_view key, int64_t least, std::optional<int64_t> fallback = {},
                  int64_t most = kLargest) const;
  double non_negative(std::string_view key, std::optional<double> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  /// A list of texts, which may be empty ones. Without the field, an empty list.
  std::vector<std::string> texts(std::string_view key) const;
  std::string choice(std::string_view key, const Names& choices, std::string_view fallback) const;

  /// Refuses a field whose feature does not exist yet, unless it holds the value that asks for nothing.
  void refuse_unbuilt(std::string_view key, const Json& harmless = nullptr) const;

  [[noreturn]] void fail(std::string_view key, std::string_view problem) const;

 private:
  std::string path_of(std::string_view key) const;
  [[noreturn]] void expect(std::string_view key, std::string_view wanted) const;

  const Json* object_;
  std::string path_;
};

}  // namespace deepscale
