#include "lib/training/parameter_use.h"

#include <algorithm>

namespace deepscale {

ParameterUse judge_parameter_use(const std::vector<std::string>& marks, const Layout& layout) {
  ParameterUse use;
  for (size_t parameter = 0; parameter < marks.front().size(); ++parameter) {
    std::vector<bool> is_used_by(layout.data);
    std::optional<int> user;
    for (int rank = 0; rank < layout.ranks(); ++rank) {
      if (marks[rank][parameter] != '1') continue;
      is_used_by[coordinates_of(layout, rank).data] = true;
      user = user.value_or(rank);
    }
    const auto idle = std::ranges::find(is_used_by, false);
    if (!user) {
      use.unused.push_back(parameter);
    } else if (idle != is_used_by.end() && !use.uneven) {
      Coordinates at = coordinates_of(layout, *user);
      at.data = static_cast<int>(idle - is_used_by.begin());
      use.uneven = {parameter, *user, rank_at(layout, at)};
    }
  }
  return use;
}

}  // namespace deepscale
