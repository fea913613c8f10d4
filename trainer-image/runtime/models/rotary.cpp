#include "trainer-image/runtime/models/rotary.h"

namespace deepscale {

Angles Rotary::angles_for(const Pass& pass, torch::Device device) const {
  const RopeConfig& config = table_->config;
  const Records& records = pass.records;
  const int64_t length = pass.whole_length();
  if (std::exchange(table_->length, length) != length) table_->angles = table_->long_angles = {};
  const auto table = [&](Angles& angles, const std::vector<double>& frequencies) -> const Angles& {
    if (angles.cosines.defined()) return angles;
    const torch::Tensor turns = torch::outer(pass.share.of(torch::arange(length, torch::kDouble), 0),
                                             torch::tensor(frequencies, torch::kDouble));
    return angles = {(turns.cos() * config.amplitude).to(device, torch::kFloat),
                     (turns.sin() * config.amplitude).to(device, torch::kFloat), config.adjacent_pairs};
  };
  const Angles& usual = table(table_->angles, config.frequencies);
  if (config.long_frequencies.empty() || (records ? records.longest : length) <= config.short_context)
    return usual;
  const Angles& slower = table(table_->long_angles, config.long_frequencies);
  if (!records) return slower;
  const torch::Tensor ends =
      torch::searchsorted(records.starts, records.starts, /*out_int32=*/true, /*right=*/true);
  const torch::Tensor is_long = pass.share.of(ends - records.starts > config.short_context).unsqueeze(-1);
  return {torch::where(is_long, slower.cosines, usual.cosines).flatten(0, 1),
          torch::where(is_long, slower.sines, usual.sines).flatten(0, 1), config.adjacent_pairs};
}

}  // namespace deepscale
