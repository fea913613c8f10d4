#include "trainer-image/runtime/device/repeatable.h"

#include <ATen/Context.h>

#include <cstdlib>

#include "lib/training/attention_workspace.h"

namespace deepscale {

void configure_gpu_libraries() {
  const auto set_default = [](const char* name, const std::string& value) { setenv(name, value.c_str(), 0); };
  set_default("CUBLAS_WORKSPACE_CONFIG", ":4096:8");
  // NCCL would choose by its model of the machine, and some of its algorithms let a switch do the sum.
  // Collectives that only copy keep their choice.
  set_default("NCCL_ALGO", "allreduce:ring;reducescatter:ring");
  // Beyond this, cuDNN 9.25 and later take a slower kernel whose workspace grows with the sequence alone.
  set_default("CUDNN_FRONTEND_ATTN_DP_WORKSPACE_LIMIT", std::to_string(kAttentionWorkspaceLimit));
}

RepeatableAlgorithms::RepeatableAlgorithms(c10::Device device)
    : was_deterministic_(at::globalContext().deterministicAlgorithms()),
      only_warned_(at::globalContext().deterministicAlgorithmsWarnOnly()),
      filled_new_memory_(at::globalContext().deterministicFillUninitializedMemory()) {
  if (device.is_cpu()) return;
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);  // it would write every tensor twice
}

RepeatableAlgorithms::~RepeatableAlgorithms() {
  at::globalContext().setDeterministicAlgorithms(was_deterministic_, only_warned_);
  at::globalContext().setDeterministicFillUninitializedMemory(filled_new_memory_);
}

}  // namespace deepscale
