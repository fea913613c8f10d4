#pragma once

#include <algorithm>
#include <array>

namespace deepscale::topo {

/// Cool colours, since the warm ones mark crossings.
inline constexpr std::array kStageColours = {"#2563eb", "#0d9488", "#9333ea", "#4d7c0f",
                                             "#0891b2", "#c026d3", "#3730a3", "#15803d"};
/// For traffic that stays under its leaf, climbs one tier, or climbs more.
inline constexpr std::array kTierColours = {"#15803d", "#d97706", "#dc2626"};

inline const char* stage_colour(int stage) { return kStageColours.at(stage % kStageColours.size()); }
inline const char* tier_colour(int tier) {
  return kTierColours.at(std::min<size_t>(tier, kTierColours.size() - 1));
}

}  // namespace deepscale::topo
