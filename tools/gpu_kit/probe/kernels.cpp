#include <unistd.h>

#include <fstream>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "tools/gpu_kit/probe/probe.h"
#include "trainer-image/runtime/device/device.h"
#include "trainer-image/runtime/ops/attention_kernels.h"
#include "trainer-image/runtime/ops/choice.h"

namespace deepscale::probe {
namespace {

/// Rows that give a thread several packs and a tail.
constexpr TrialSizes kWideRows{1, 9, 16, 4104, 2, 1, 24, 8, 4107, 3};
constexpr std::array kRealSizes = {TrialSizes{2, 2048, 3072, 4096, 8, 2, 128, 64, 128256, 4},
                                   TrialSizes{4, 1024, 768, 384, 12, 12, 64, 16, 50257, 64},
                                   TrialSizes{1, 1021, 8200, 1001, 3, 1, 80, 20, 32001, 5}};

struct AttentionCase {
  const char* name;
  int64_t batch, length, heads, key_value_heads, size, value_size, window;
  double dropout;
  bool is_usual = false;  // every kernel must take it on a Hopper, or the trainer would be slow in silence
  bool is_packed = false;
};

constexpr std::array kAttentionCases = {
    AttentionCase{"grouped heads, in parts of the batch", 4, 4096, 32, 8, 64, 64, 0, 0, true},
    AttentionCase{"grouped heads, in parts of a sample", 1, 8192, 32, 8, 128, 128, 0, 0, true},
    AttentionCase{"a long sequence", 1, 32768, 8, 2, 128, 128, 0, 0},
    AttentionCase{"latent heads", 1, 4096, 16, 16, 192, 128, 0, 0, true},
    AttentionCase{"a window", 1, 4096, 8, 2, 128, 128, 1024, 0, true},
    AttentionCase{"dropout", 16, 1024, 12, 12, 64, 64, 0, 0.1, true},
    AttentionCase{"packed records", 2, 4096, 32, 8, 128, 128, 0, 0, true, true},
    AttentionCase{"packed records with a window and dropout", 3, 333, 6, 3, 80, 80, 50, 0.1, true, true},
    AttentionCase{"an odd length and a short window", 3, 333, 6, 3, 80, 80, 7, 0},
    AttentionCase{"odd heads", 2, 77, 3, 1, 13, 5, 0, 0}};

Json check_operations(c10::Device device, const TrialSizes& sizes) {
  Operations operations = fused_operations();
  return {{"name", formatted("every fused operation, with {} tokens of width {} and a vocabulary of {}",
                             sizes.batch * sizes.length, sizes.hidden, sizes.vocabulary)},
          {"fault", join(replace_differing(operations, device, {&sizes, 1}), "; ")}};
}

/// Each kernel is tried alone, since another GPU may choose one that this would pass over.
Json check_attention(c10::Device device, const AttentionCase& each, torch::ScalarType type,
                     const fused::AttentionKernel& kernel) {
  const auto heads = [&](int64_t count, int64_t size) {
    return torch::empty({each.batch, each.length, count, size}, torch::dtype(type).device(device))
        .transpose(1, 2);
  };
  const Records records =
      each.is_packed ? find_records(trial_positions(each.batch, each.length), device) : Records();
  const fused::AttentionChoice choice =
      fused::choose_attention({&kernel, 1},
                              {heads(each.heads, each.size), heads(each.key_value_heads, each.size),
                               heads(each.key_value_heads, each.value_size)},
                              {1, each.window, {each.dropout}, records});
  const bool is_offered = !each.is_packed || kernel.plan == fused::plan_flash_attention;
  const bool is_needed = each.is_usual && is_offered && compute_capability(device) == 9;
  return {{"name", formatted("attention through {} in {}: {}", kernel.name, c10::toString(type), each.name)},
          {"fault", join(is_needed && choice.failed.empty() ? choice.unsupported : choice.failed, "; ")},
          {"skipped", join(choice.unsupported, "; ")}};
}

int64_t resident_bytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGE_SIZE);
}

Json check_host_memory(c10::Device device) {
  constexpr int64_t kBytes = (1 << 27) + (1 << 20);  // just above a power of two
  const int64_t before = resident_bytes();
  const torch::Tensor zeros = host_zeros(kBytes, torch::kByte, device);
  const bool are_zeros = zeros.max().item<int>() == 0;
  zeros.fill_(1);
  const int64_t taken = resident_bytes() - before;
  return {{"name", "memory for offload and saves takes the size that was asked for"},
          {"fault", !are_zeros                               ? "it is not cleared"
                    : taken > kBytes * 5 / 4                 ? formatted("{} bytes take {}", kBytes, taken)
                    : device.is_cuda() && !zeros.is_pinned() ? "it is not pinned"
                                                             : ""}};
}

}  // namespace

Json check_kernels(c10::Device device) {
  Json results = Json::array();
  for (const TrialSizes& sizes : kStartUpSizes) results.push_back(check_operations(device, sizes));
  results.push_back(check_operations(device, kWideRows));
  results.push_back(check_host_memory(device));
  if (device.is_cpu()) return results;
  for (const TrialSizes& sizes : kRealSizes) results.push_back(check_operations(device, sizes));
  for (const fused::AttentionKernel& kernel : fused::gpu_attention_kernels()) {
    for (const AttentionCase& each : kAttentionCases)
      results.push_back(check_attention(device, each, torch::kBFloat16, kernel));
    results.push_back(check_attention(device, kAttentionCases.front(), torch::kHalf, kernel));
  }
  return results;
}

}  // namespace deepscale::probe
