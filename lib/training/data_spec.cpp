#include "lib/training/data_spec.h"

#include "lib/base/fields.h"

namespace deepscale {

DataSpec parse_data(const Fields& train, int64_t checkpoint_every_steps) {
  const Fields data =
      train.object("data", {"path", "sequenceLength", "shuffle", "validationPath", "validateEverySteps"});
  DataSpec spec;
  spec.path = data.text("path");
  if (data.has("sequenceLength"))
    spec.sequence_length = data.integer("sequenceLength", 1, {}, kLongestSequence);
  spec.shuffle = data.flag("shuffle", spec.shuffle);
  if (data.has("validationPath") || data.has("validateEverySteps")) {
    spec.validation_path = data.text("validationPath");
    spec.validate_every_steps = data.integer("validateEverySteps", 1, checkpoint_every_steps);
  }
  return spec;
}

}  // namespace deepscale
