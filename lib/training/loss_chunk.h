#pragma once

#include <cstdint>

namespace deepscale {

/// For how many tokens the trainer holds logits at once: the fewest that keep the head's products efficient.
constexpr int64_t tokens_in_loss_chunk(bool on_cpu) { return on_cpu ? 256 : 2048; }

}  // namespace deepscale
