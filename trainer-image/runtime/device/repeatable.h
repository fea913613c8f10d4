#pragma once

// What it takes, beside the kernels, for a GPU to give the same bits on every run.

#include <c10/core/Device.h>

namespace deepscale {

/// Fixes cuBLAS's workspace and NCCL's order of summing, unless the user has set their variables. It must
/// come before the first use of either.
void configure_gpu_libraries();

/// While it lives, LibTorch takes deterministic algorithms on a GPU, and throws where it has none. That holds
/// for the whole process. On a CPU it changes nothing.
class RepeatableAlgorithms {
 public:
  explicit RepeatableAlgorithms(c10::Device device);
  RepeatableAlgorithms(const RepeatableAlgorithms&) = delete;
  ~RepeatableAlgorithms();

 private:
  bool was_deterministic_;
  bool only_warned_;
  bool filled_new_memory_;
};

}  // namespace deepscale
