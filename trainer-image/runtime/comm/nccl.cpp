#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "trainer-image/runtime/comm/backends.h"

namespace deepscale {

c10::intrusive_ptr<c10d::Backend> make_nccl_backend(const BackendOptions& options) {
  const auto settings = c10d::ProcessGroupNCCL::Options::create();
  settings->timeout = options.timeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(options.store, options.rank, options.size, settings);
}

}  // namespace deepscale
