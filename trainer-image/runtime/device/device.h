#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <string>
#include <vector>

#include "deepscale/distributed/environment.h"

namespace deepscale {

/// Selects this rank's GPU where LibTorch has CUDA and a GPU is present, else the CPU, and starts counting
/// its tensor memory. DEEPSCALE_DEVICE=cpu or cuda insists on one. Throws InputError if GPUs are too few.
c10::Device open_device(const RankEnvironment& place);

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

}  // namespace deepscale
