// The settings that make a GPU repeat its bits. They take effect without one.

#include "trainer-image/runtime/device/repeatable.h"

#include <ATen/Context.h>
#include <gtest/gtest.h>

namespace deepscale {
namespace {

TEST(Repeatable, VariablesAreSetUnlessTheUserHasSetThem) {
  unsetenv("NCCL_ALGO");
  unsetenv("CUBLAS_WORKSPACE_CONFIG");
  configure_gpu_libraries();
  EXPECT_STREQ(getenv("NCCL_ALGO"), "allreduce:ring;reducescatter:ring");
  EXPECT_STREQ(getenv("CUBLAS_WORKSPACE_CONFIG"), ":4096:8");
  setenv("NCCL_ALGO", "tree", 1);
  configure_gpu_libraries();
  EXPECT_STREQ(getenv("NCCL_ALGO"), "tree");
}

TEST(Repeatable, AlgorithmsAreStrictOnAGpuAndThenAsTheyWere) {
  const auto flags = [&context = at::globalContext()] {
    return std::array{context.deterministicAlgorithms(), context.deterministicAlgorithmsWarnOnly(),
                      context.deterministicFillUninitializedMemory()};
  };
  const auto before = flags();
  {
    const RepeatableAlgorithms on_cpu(c10::kCPU);
    EXPECT_EQ(flags(), before);
    const RepeatableAlgorithms on_gpu(c10::kCUDA);
    EXPECT_EQ(flags(), (std::array{true, false, false}));
  }
  EXPECT_EQ(flags(), before);
}

}  // namespace
}  // namespace deepscale
