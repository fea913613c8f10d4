#include "trainer-image/runtime/device/device.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#ifdef DEEPSCALE_CUDA
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#endif

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/recovery/rank_protocol.h"
#include "trainer-image/runtime/device/page_pool.h"
#include "trainer-image/runtime/device/repeatable.h"

namespace deepscale {
namespace {

/// LibTorch's CPU allocation, counted. It has one allocator for the process, so this has one instance.
class CountingAllocator final : public c10::Allocator {
 public:
  static CountingAllocator& instance() {
    static auto* allocator = new CountingAllocator;  // a program's static tensors may outlive any of ours
    return *allocator;
  }

  c10::DataPtr allocate(size_t size) override {
    auto* block = static_cast<size_t*>(size < kPooledFrom ? c10::alloc_cpu(with_header(size))
                                                          : pool_.take(with_header(size)));
    *block = size;
    const size_t held = held_ += size;
    size_t peak = peak_;
    while (held > peak && !peak_.compare_exchange_weak(peak, held)) {
    }
    void* data = block + kHeaderWords;
    return {data, data, release, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* target, const void* source, size_t size) const override {
    default_copy_data(target, source, size);
  }

  MemoryUse use() const { return {static_cast<int64_t>(held_), static_cast<int64_t>(peak_)}; }

 private:
  // The size is kept before the data, in a header that preserves the 64-byte alignment.
  static constexpr size_t kHeaderWords = 8;
  static constexpr size_t kPooledFrom = 65536;

  CountingAllocator() {  // a DataLoader forks its workers
    const auto unlock = [] { instance().pool_.unlock(); };
    pthread_atfork([] { instance().pool_.lock(); }, unlock, unlock);
  }

  static size_t with_header(size_t size) { return (size + 63) / 64 * 64 + kHeaderWords * sizeof(size_t); }

  static void release(void* data) {
    if (data == nullptr) return;
    size_t* block = static_cast<size_t*>(data) - kHeaderWords;
    instance().held_ -= *block;
    if (*block < kPooledFrom) return c10::free_cpu(block);
    instance().pool_.give_back(reinterpret_cast<std::byte*>(block), with_header(*block));
  }

  PagePool pool_;
  std::atomic<size_t> held_ = 0;
  std::atomic<size_t> peak_ = 0;
};

int gpu_count() {
#ifdef DEEPSCALE_CUDA
  return c10::cuda::device_count();
#else
  return 0;
#endif
}

/// Makes a use of memory that is gone an error and no crash, in the versions of LibTorch that can undo that.
void guard_memory(auto& storage, bool exists) {
  if constexpr (requires { storage.clear_data_ptr_access_error_msg_(); }) {
    exists ? storage.clear_data_ptr_access_error_msg_()
           : storage.release_data_and_set_meta_custom_data_ptr_error_msg_(
                 "a parameter was used outside of its layer's pass, where ZeRO stage 3 does not keep it. Use "
                 "stage 2");
  }
}

}  // namespace

c10::Device open_device(const RankEnvironment& place) {
  const std::string wanted = variable(kDeviceVariable);
  if (!wanted.empty() && wanted != "cpu" && wanted != "cuda") {
    throw InputError(formatted("the variable {} must be cpu or cuda, not {}", kDeviceVariable, wanted));
  }
  if (wanted == "cpu" || (wanted.empty() && gpu_count() == 0)) {
    c10::SetCPUAllocator(&CountingAllocator::instance(), /*priority=*/1);
    return c10::kCPU;
  }
  if (gpu_count() == 0) {
    throw InputError(
        "the job asks for GPUs, and the trainer finds none. Use its CUDA build, and check the driver");
  }
  if (place.ranks_on_machine() > gpu_count()) {
    throw InputError(
        formatted("{} on this machine need a GPU each, and it has {}. Lower nodes or slotsPerNode, "
                  "or set {}=cpu",
                  count_of(place.ranks_on_machine(), "rank"), gpu_count(), kDeviceVariable));
  }
  const c10::Device device(c10::kCUDA, static_cast<c10::DeviceIndex>(place.index_on_machine()));
  configure_gpu_libraries();
#ifdef DEEPSCALE_CUDA
  at::globalContext().lazyInitDevice(c10::kCUDA);
  c10::cuda::set_device(device.index());
#endif
  return device;
}

int compute_capability([[maybe_unused]] c10::Device device) {
#ifdef DEEPSCALE_CUDA
  if (device.is_cuda()) return at::cuda::getDeviceProperties(device.index())->major;
#endif
  return 0;
}

at::Tensor send_to(c10::Device device, const at::Tensor& tensor) {
  if (device.is_cpu() || !tensor.is_cpu()) return tensor.to(device);
  // LibTorch keeps the pinned copy until the GPU has read it.
  const at::Tensor pinned = at::empty(tensor.sizes(), tensor.options().pinned_memory(true)).copy_(tensor);
  return pinned.to(device, /*non_blocking=*/true);
}

at::Tensor host_zeros(int64_t count, c10::ScalarType type, c10::Device device) {
  const auto pages =
      pinned_for(device, std::make_shared<Pages>(std::max<size_t>(count * c10::elementSize(type), 1)));
  return at::from_blob(pages->bytes().data(), {count}, [pages](void*) {}, at::dtype(type), c10::kCPU);
}

std::shared_ptr<Pages> pinned_for([[maybe_unused]] c10::Device device, std::shared_ptr<Pages> pages) {
#ifdef DEEPSCALE_CUDA
  if (device.is_cuda() && !pages->bytes().empty()) {
    const c10::cuda::CUDAGuard guard(device);
    C10_CUDA_CHECK(cudaHostRegister(pages->bytes().data(), pages->bytes().size(), cudaHostRegisterDefault));
    return {pages.get(), [pages](Pages*) {
              // A copy may be under way. Both calls fail as the process ends, when it no longer matters.
              C10_CUDA_IGNORE_ERROR(cudaDeviceSynchronize());
              C10_CUDA_IGNORE_ERROR(cudaHostUnregister(pages->bytes().data()));
            }};
  }
#endif
  return pages;
}

void seed_generator(c10::Device device, uint64_t stream, uint64_t position) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(random_bits(stream, position));
}

MemoryUse memory_use([[maybe_unused]] c10::Device device) {
#ifdef DEEPSCALE_CUDA
  if (device.is_cuda()) {
    const auto bytes = c10::cuda::CUDACachingAllocator::getDeviceStats(device.index()).allocated_bytes[0];
    return {bytes.current, bytes.peak};
  }
#endif
  return CountingAllocator::instance().use();
}

DeviceInfo get_device_info() {
  const RankEnvironment alone;
  if (variable(kDeviceVariable) == "cpu" || gpu_count() == 0) {
    return {"gloo", {{c10::kCPU, "CPU", available_bytes(c10::kCPU, alone)}}};
  }
  DeviceInfo info{"nccl"};
#ifdef DEEPSCALE_CUDA
  for (c10::DeviceIndex index = 0; index < gpu_count(); ++index) {
    const c10::Device device(c10::kCUDA, index);
    info.devices.push_back(
        {device, at::cuda::getDeviceProperties(index)->name, available_bytes(device, alone)});
  }
#endif
  return info;
}

int64_t available_bytes([[maybe_unused]] c10::Device device, const RankEnvironment& place) {
#ifdef DEEPSCALE_CUDA
  if (device.is_cuda())
    return static_cast<int64_t>(at::cuda::getDeviceProperties(device.index())->totalGlobalMem);
#endif
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE) / place.ranks_on_machine();
}

void set_memory(const at::Tensor& tensor, bool exists) {
  c10::StorageImpl* storage = tensor.storage().unsafeGetStorageImpl();
  const size_t bytes = exists ? tensor.nbytes() : 0;
  storage->set_data_ptr_noswap(exists ? storage->allocator()->allocate(bytes)
                                      : c10::DataPtr(nullptr, tensor.device()));
  storage->set_nbytes(bytes);
  guard_memory(*storage, exists);
}

}  // namespace deepscale
