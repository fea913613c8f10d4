#pragma once

#include <stdexcept>

namespace deepscale {

/// A fault in what the user gave: a job, a file, a flag. Trying again cannot mend it. The message is
/// shown as it is, so it names the place, the cause and the remedy.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace deepscale
