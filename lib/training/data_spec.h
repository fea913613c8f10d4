#pragma once

#include <optional>
#include <string>

namespace deepscale {

class Fields;

/// Far above any real run, so that a slip is refused wherever the job is read, whatever the hardware.
inline constexpr int64_t kLongestSequence = 1 << 24;

/// `spec.train.data`.
struct DataSpec {
  std::string path;
  std::optional<int64_t> sequence_length;  ///< Absent: what the data was packed for, or the model's context.
  bool shuffle = true;
  std::string validation_path;
  int64_t validate_every_steps = 0;  ///< 0 if the job has no validation.
};

/// Reads `data` among the fields of `spec.train`. Throws InputError.
DataSpec parse_data(const Fields& train, int64_t checkpoint_every_steps);

}  // namespace deepscale
