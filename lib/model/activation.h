#pragma once

namespace deepscale {

enum class Activation { kSilu, kRelu, kGelu, kTanhGelu };

}  // namespace deepscale
