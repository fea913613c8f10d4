// LibTorch's FlashAttention, called directly: scaled_dot_product_attention has no window, and gives heads of
// two sizes to a kernel that is twenty times as slow in a fixed order.

#include "lib/base/random.h"
#include "trainer-image/runtime/device/device.h"
#include "trainer-image/runtime/ops/attention_kernels.h"
#include "trainer-image/runtime/ops/fused.h"

namespace deepscale::fused {
namespace {

constexpr int64_t kWidestFlashHead = 256;

/// It takes one size for all heads, a multiple of 8. Channels of zeros change no result.
int64_t padded_size(const Heads& heads) {
  return (std::max(heads.keys.size(3), heads.values.size(3)) + 7) / 8 * 8;
}

Tensor flash_attention(const Heads& heads, const AttentionSpec& spec) {
  const auto padded = [size = padded_size(heads)](const Tensor& given) {
    const Tensor own = given.transpose(1, 2);
    if (own.size(3) < size) return torch::constant_pad_nd(own, {0, size - own.size(3)}).contiguous();
    const bool is_aligned = (own.storage_offset() | own.stride(0) | own.stride(1) | own.stride(2)) % 8 == 0;
    return is_aligned && own.stride(3) == 1 ? own : own.clone(torch::MemoryFormat::Contiguous);
  };
  const auto& [rate, seed, offsets, gap] = spec.dropout;
  if (rate > 0)
    seed_generator(heads.keys.device(), random_bits(seed + heads.first_query(), offsets[0]), offsets[1]);
  // Packed samples go in end to end, and it takes each record for a sequence.
  const Records& records = spec.records;
  const auto prepared = [&](const Tensor& given) {
    return records ? padded(given).flatten(0, 1) : padded(given);
  };
  const int64_t length = heads.queries.size(2);
  const int64_t longest = records ? records.longest : heads.keys.size(2);
  const auto keys_before = spec.window > 0 ? std::optional(spec.window - 1) : std::nullopt;
  const auto keys_after = spec.window > 0 ? std::optional<int64_t>(0) : std::nullopt;
  // Its causal mask puts the last query at the last key, of each record.
  Tensor output = std::get<0>(at::_flash_attention_forward(
      prepared(heads.queries), prepared(heads.keys), prepared(heads.values), if_defined(records.query_bounds),
      if_defined(records.bounds), std::min(length, longest), longest, rate, /*is_causal=*/true,
      /*return_debug_mask=*/false, std::optional(spec.scale), keys_before, keys_after));
  if (records) output = output.unflatten(0, {-1, length});
  const int64_t size = heads.values.size(3);
  return (size < output.size(3) ? output.narrow(3, 0, size) : output).transpose(1, 2);
}

}  // namespace

Attention plan_flash_attention(const Heads& heads, const AttentionSpec& spec) {
  TORCH_CHECK_NOT_IMPLEMENTED(compute_capability(heads.keys.device()) >= 8, "it needs Ampere or later");
  TORCH_CHECK_NOT_IMPLEMENTED(padded_size(heads) <= kWidestFlashHead, "the heads are too wide");
  TORCH_CHECK_NOT_IMPLEMENTED(spec.dropout.rate < 1, "every weight is dropped");
  return flash_attention;
}

}  // namespace deepscale::fused
