#include "trainer-image/runtime/models/rotary.h"

namespace deepscale {

Angles Rotary::angles_for(const torch::Tensor& input, const Records& records) const {
  const RopeConfig& config = table_->config;
  const int64_t length = input.size(1);
  const auto table = [&](Angles& angles, const std::vector<double>& frequencies) -> const Angles& {
    if (angles.cosines.defined() && angles.cosines.size(0) == length) return angles;
    const torch::Tensor turns =
        torch::outer(torch::arange(length, torch::kDouble), torch::tensor(frequencies, torch::kDouble));
    return angles = {(turns.cos() * config.amplitude).to(input.device(), torch::kFloat),
                     (turns.sin() * config.amplitude).to(input.device(), torch::kFloat),
                     config.adjacent_pairs};
  };
  const Angles& usual = table(table_->angles, config.frequencies);
  if (config.long_frequencies.empty() || (records ? records.longest : length) <= config.short_context)
    return usual;
  const Angles& slower = table(table_->long_angles, config.long_frequencies);
  if (!records) return slower;
  const torch::Tensor ends =
      torch::searchsorted(records.starts, records.starts, /*out_int32=*/true, /*right=*/true);
  const torch::Tensor is_long = (ends - records.starts > config.short_context).unsqueeze(-1);
  return {torch::where(is_long, slower.cosines, usual.cosines).flatten(0, 1),
          torch::where(is_long, slower.sines, usual.sines).flatten(0, 1), config.adjacent_pairs};
}

}  // namespace deepscale
