#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "lib/storage/pages.h"
#include "trainer-image/runtime/device/environment.h"

namespace deepscale {

/// Selects this rank's GPU where LibTorch has CUDA and a GPU is present, else the CPU, and starts counting
/// its tensor memory. DEEPSCALE_DEVICE=cpu or cuda insists on one. Throws InputError if GPUs are too few.
c10::Device open_device(const RankEnvironment& place);

/// A GPU's major version: 8 for Ampere and Ada, 9 for Hopper, 10 and 12 for Blackwell. 0 for a CPU.
int compute_capability(c10::Device device);

/// The data centre's GPUs of those two generations, for which cuDNN and LibTorch have the most kernels.
inline bool is_hopper_or_blackwell(c10::Device device) {
  return compute_capability(device) == 9 || compute_capability(device) == 10;
}

/// As tensor.to(device), but the host does not wait for a GPU to get that far.
at::Tensor send_to(c10::Device device, const at::Tensor& tensor);

/// Zeros on the host, which do not count as tensor memory, and are pinned if `device` is a GPU. LibTorch
/// would round a pinned block up to a power of two.
at::Tensor host_zeros(int64_t count, c10::ScalarType type, c10::Device device);

/// Lets a GPU copy to that memory while it computes, for as long as the result lives. It owns the pages.
std::shared_ptr<Pages> pinned_for(c10::Device device, std::shared_ptr<Pages> pages);

/// Makes the device's default generator repeat what it drew after the last call with these arguments.
void seed_generator(c10::Device device, uint64_t stream, uint64_t position);

struct MemoryUse {
  int64_t held = 0;
  int64_t peak = 0;
};

/// The bytes of the tensors on the device, as its allocator counts them since `open_device`.
MemoryUse memory_use(c10::Device device);

struct DeviceInfo {
  struct Entry {
    c10::Device device;
    std::string name;
    int64_t memory_bytes;
  };
  std::string backend;         ///< "nccl" or "gloo".
  std::vector<Entry> devices;  ///< This machine's GPUs, or else its CPU.
};

/// What training would use here.
DeviceInfo get_device_info();

/// The memory that one rank can expect: its GPU's, or its share of the machine's.
int64_t available_bytes(c10::Device device, const RankEnvironment& place);

/// Gives the tensor's storage new memory, or none. Every view of it follows, also those that autograd has
/// saved.
void set_memory(const at::Tensor& tensor, bool exists);

}  // namespace deepscale
