#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>

#include "trainer-image/runtime/ops/kernels/block_lanes.h"
#include "trainer-image/runtime/ops/kernels/launch.h"

namespace deepscale::kernels {
namespace {

// This leaves a thread 64 registers. Left to itself, the compiler spills some in order to fit more blocks.
constexpr int kBlocksAtOnce = 2;

struct CudaThread {
  __device__ int index() const { return static_cast<int>(threadIdx.x); }
  __device__ int count() const { return static_cast<int>(blockDim.x); }
  __device__ float exchange(float value, int gap) const { return __shfl_xor_sync(0xffffffff, value, gap); }
  __device__ void barrier() const { __syncthreads(); }

  __device__ float* shared() const {
    __shared__ float values[kMostThreads / kWarp];
    return values;
  }
};

template <typename K>
__global__ void __launch_bounds__(kMostThreads, kBlocksAtOnce) run_row(K kernel) {
  kernel(blockIdx.x, BlockLanes(CudaThread()));
}

}  // namespace

void launch_on_gpu(const Kernel& kernel, int64_t rows, c10::Device device) {
  if (rows == 0) return;
  const c10::cuda::CUDAGuard guard(device);
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  std::visit(
      [&](const auto& each) {
        run_row<<<static_cast<unsigned>(rows), threads_for(each.width), 0, stream>>>(each);
      },
      kernel);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

}  // namespace deepscale::kernels
