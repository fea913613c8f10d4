#include "lib/base/format.h"

namespace deepscale {

std::string formatted_from(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

}  // namespace deepscale
