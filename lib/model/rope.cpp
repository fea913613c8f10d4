#include "lib/model/rope.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "lib/base/fields.h"
#include "lib/base/format.h"

namespace deepscale {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// Every scaling slows the channels by `factor`, except for the share of each that it keeps as it was.
using KeptShare = std::function<double(int64_t pair, double frequency)>;

double read(const Fields& fields, RopeConfig& rope, const char* key, std::optional<double> fallback = {}) {
  return rope.fields[key] = fields.positive(key, fallback);
}

KeptShare llama3(const Fields& fields, RopeConfig& rope, int64_t context) {
  const double low = read(fields, rope, "low_freq_factor");
  const double high = read(fields, rope, "high_freq_factor");
  if (high <= low) fields.fail("high_freq_factor", "must be above low_freq_factor");
  const double original = read(fields, rope, "original_max_position_embeddings", context);
  return [=](int64_t, double frequency) {
    return std::clamp((original * frequency / kTurn - low) / (high - low), 0.0, 1.0);
  };
}

KeptShare yarn(const Fields& fields, RopeConfig& rope, int64_t channels, double theta, double factor,
               int64_t context) {
  const auto magnitude = [&](double scale) { return factor <= 1 ? 1 : 0.1 * scale * std::log(factor) + 1; };
  const double mscale = fields.non_negative("mscale", 0);
  const double all_dim = rope.fields["mscale_all_dim"] = fields.non_negative("mscale_all_dim", 0);
  rope.amplitude = read(fields, rope, "attention_factor",
                        mscale > 0 && all_dim > 0 ? magnitude(mscale) / magnitude(all_dim) : magnitude(1));
  rope.softmax_scale = magnitude(all_dim) * magnitude(all_dim);

  // The pair that turns so many times within the original context.
  const double original = read(fields, rope, "original_max_position_embeddings", context);
  const auto pair_with = [&](double turns) {
    return channels * std::log(original / (turns * kTurn)) / (2 * std::log(theta));
  };
  double first = pair_with(read(fields, rope, "beta_fast", 32));
  double last = pair_with(read(fields, rope, "beta_slow", 1));
  rope.fields["truncate"] = fields.flag("truncate", true);
  if (fields.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, channels - 1.0);
  const double span = last == first ? 0.001 : last - first;
  return [=](int64_t pair, double) { return 1 - std::clamp((pair - first) / span, 0.0, 1.0); };
}

std::vector<double> slowed_by(const Fields& fields, const char* key, RopeConfig& rope) {
  const Json& factors = fields.raw(key);
  const auto is_factor = [](const Json& factor) { return factor.is_number() && factor.get<double>() > 0; };
  if (!factors.is_array() || factors.size() != rope.frequencies.size() ||
      !std::ranges::all_of(factors, is_factor))
    fields.fail(key, formatted("must be a list of {} numbers above 0", rope.frequencies.size()));
  rope.fields[key] = factors;
  std::vector<double> slowed = rope.frequencies;
  for (size_t pair = 0; pair < slowed.size(); ++pair) slowed[pair] /= factors[pair].get<double>();
  return slowed;
}

void apply_long_rope(const Fields& fields, const RopeSetting& setting, RopeConfig& rope) {
  rope.short_context = setting.short_context;
  rope.long_frequencies = slowed_by(fields, "long_factor", rope);
  rope.frequencies = slowed_by(fields, "short_factor", rope);
  const double factor =
      fields.positive("factor", static_cast<double>(setting.context) / setting.short_context);
  rope.amplitude = read(fields, rope, "attention_factor",
                        factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(setting.short_context)));
}

}  // namespace

Fields rope_fields(const Fields& config) {
  return config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

RopeConfig parse_rope(const Fields& fields, const RopeSetting& setting, bool strict) {
  const int64_t channels = setting.channels;
  const int64_t context = setting.context;
  if (strict) {
    fields.allow_only({"rope_type", "type", "rope_theta", "partial_rotary_factor", "factor",
                       "low_freq_factor", "high_freq_factor", "original_max_position_embeddings",
                       "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate",
                       "short_factor", "long_factor"});
  }
  RopeConfig rope;
  const double theta = read(fields, rope, "rope_theta", setting.theta);
  const char* type_key = fields.has("rope_type") ? "rope_type" : "type";
  std::string type = fields.text(type_key, "default");
  const bool is_long = setting.short_context > 0 && type != "default";
  if (is_long) {
    fields.choice(type_key, {"longrope", "su", "yarn"}, "");  // Phi-3 has had all three names for it
    type = "longrope";
  } else if (type != "default" && type != "linear" && type != "llama3" && type != "yarn") {
    fields.fail(type_key, type + " is not built yet. Use default, linear, llama3 or yarn");
  }
  rope.fields["rope_type"] = type;
  const double factor = type == "default" || is_long ? 1 : read(fields, rope, "factor");
  const KeptShare kept_share = type == "llama3" ? llama3(fields, rope, context)
                               : type == "yarn" ? yarn(fields, rope, channels, theta, factor, context)
                                                : [](int64_t, double) { return 0.0; };
  for (int64_t pair = 0; pair < channels / 2; ++pair) {
    const double frequency = std::pow(theta, -2.0 * pair / channels);
    const double kept = kept_share(pair, frequency);
    rope.frequencies.push_back(frequency * (kept + (1 - kept) / factor));
  }
  if (is_long) apply_long_rope(fields, setting, rope);
  return rope;
}

}  // namespace deepscale
