#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace deepscale {

struct BackendOptions {
  c10::intrusive_ptr<c10d::Store> store;
  int rank;
  int size;
  std::chrono::milliseconds timeout;
};

/// Listens on the interfaces that GLOO_SOCKET_IFNAME lists, as PyTorch does, or else on `own_address`.
/// Without that, on the address of the host's name.
c10::intrusive_ptr<c10d::Backend> make_gloo_backend(const BackendOptions& options,
                                                    const std::string& own_address);

/// Defined only in a build with CUDA.
c10::intrusive_ptr<c10d::Backend> make_nccl_backend(const BackendOptions& options);

}  // namespace deepscale
