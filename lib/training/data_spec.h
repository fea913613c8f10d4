#pragma once

#include <optional>
#include <string>
#include <vector>

namespace deepscale {

class Fields;

/// Far above any real run, so that a slip is refused wherever the job is read, whatever the hardware.
inline constexpr int64_t kLongestSequence = 1 << 24;

struct DataSource {
  std::string path;  ///< A file, a folder or a glob.
  double weight = 1;
};

/// `spec.train.data`.
struct DataSpec {
  std::vector<DataSource> sources;         ///< `path` is a list of one.
  std::optional<int64_t> sequence_length;  ///< Absent: what the data was packed for, or the model's context.
  bool shuffle = true;
  std::string dtype;          ///< Of arrays that have no header, as NumPy names it.
  std::string chat_template;  ///< A file, or the template itself.
  std::string validation_path;
  double validation_fraction = 0;
  int64_t validate_every_steps = 0;  ///< 0 if the job has no validation.

  /// Those of the sources, and then the validation's if it has one.
  std::vector<std::string> paths() const;
};

/// Reads `data` among the fields of `spec.train`. Throws InputError.
DataSpec parse_data(const Fields& train, int64_t checkpoint_every_steps);

}  // namespace deepscale
