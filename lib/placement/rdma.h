#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace deepscale {

inline constexpr std::string_view kEfaDevice = "vpc.amazonaws.com/efa";

/// Whether a node's resource of this name is likely an InfiniBand, RoCE or EFA adapter. But for EFA's, their
/// names are each cluster's own choice.
inline bool is_rdma_device(std::string_view resource) {
  constexpr std::array<std::string_view, 5> kSigns = {kEfaDevice, "rdma", "infiniband", "mlnx",
                                                      "nvidia.com/hostdev"};
  return std::ranges::any_of(
      kSigns, [&](std::string_view sign) { return resource.find(sign) != std::string_view::npos; });
}

}  // namespace deepscale
