#pragma once

#include <functional>
#include <string>

#include "lib/base/fields.h"
#include "lib/model/config.h"

namespace deepscale {

/// Reads a config.json into a ModelConfig. It notes each value in the model's `structure` or `noise`, and
/// each key as known, so that a family names a field in one place only.
class ConfigReader {
 public:
  /// With `strict`, `finish` refuses the keys that were never asked for.
  ConfigReader(const Json& config, const std::string& path, bool strict);

  const Fields& fields() const { return fields_; }
  ModelConfig& model() { return model_; }

  /// `alias` is another name that transformers takes for the same field.
  int64_t size(const char* key, std::optional<int64_t> fallback, const char* alias = "");
  int64_t size_or_zero(const char* key, int64_t fallback);
  double number(const char* key, double fallback);
  bool flag(const char* key, bool fallback);
  std::string choice(const char* key, const Fields::Names& choices);
  double noise(const char* key, double fallback);

  void refuse_unbuilt(const char* key, const Json& harmless = nullptr);
  /// For fields that change nothing in training.
  void pass_over(const Fields::Names& keys);

  /// For a family whose published folders name code of their own, which computes the same as transformers'.
  void pass_over_own_code();

  // These three need the number of layers.
  std::set<int64_t> layers_where(const std::function<bool(int64_t)>& condition) const;
  std::set<int64_t> layer_list(const char* key);
  /// Which layers have no window: as `layer_types` says, or else as `is_full` does.
  void read_layer_types(const std::function<bool(int64_t)>& is_full);

  /// The channels of a head that turn, where `key` may give their share.
  int64_t rotary_channels(const char* key, double fallback);
  /// From `fields`, which `structure` gets as `name`.
  RopeConfig rope(const Fields& fields, int64_t channels, double theta, const char* name,
                  int64_t short_context = 0);

  // These fill in their part of the model.
  void read_activation(const char* key, const char* fallback);
  /// For rotary positions, which have no end, so that the context is no part of the structure.
  void read_context(int64_t fallback);
  void read_deviation(const char* key);
  void read_padding_token(std::optional<int64_t> fallback);
  /// Needs `hidden`. Keys and values get as many heads, of the size that divides it among them.
  void read_heads(const char* key, int64_t fallback, const char* alias = "");
  void read_rope(int64_t channels, const char* theta_key, double theta);
  /// Phi-3's, which may change beyond `short_context` positions.
  void read_long_rope(int64_t channels, int64_t short_context);

  ModelConfig finish();

 private:
  /// Puts the value into `source` in the type that transformers asks for, if the config has the key.
  void respell(const char* key, const Json& value);

  Json values_;  // with quoted numbers unquoted
  Fields fields_;
  bool strict_;
  Fields::Names known_;
  ModelConfig model_;
};

}  // namespace deepscale
