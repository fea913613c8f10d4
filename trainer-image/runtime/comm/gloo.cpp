// The only file that sees ProcessGroupGloo. Some packages of LibTorch leave out the Gloo headers that it
// includes; CMake then supplies empty ones, and the few names that it needs are declared here.

#ifdef DEEPSCALE_DECLARE_GLOO
#include <chrono>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the names are Gloo's.
namespace gloo {
class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};
namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport
namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& data) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous
}  // namespace gloo
// NOLINTEND(readability-identifier-naming)
#endif

#include <net/if.h>

#include <sstream>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "lib/base/error.h"
#include "trainer-image/runtime/comm/backends.h"
#include "trainer-image/runtime/device/environment.h"

namespace deepscale {

c10::intrusive_ptr<c10d::Backend> make_gloo_backend(const BackendOptions& options,
                                                    const std::string& own_address) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto settings = Gloo::Options::create(options.timeout);
  std::istringstream interfaces(variable("GLOO_SOCKET_IFNAME"));
  for (std::string name; std::getline(interfaces, name, ',');) {
    if (if_nametoindex(name.c_str()) == 0) {
      throw InputError("GLOO_SOCKET_IFNAME: this machine has no network interface '" + name +
                       "'. Correct the variable, or unset it");
    }
    settings->devices.push_back(Gloo::createDeviceForInterface(name));
  }
  if (settings->devices.empty()) {
    settings->devices.push_back(own_address.empty() ? Gloo::createDefaultDevice()
                                                    : Gloo::createDeviceForHostname(own_address));
  }
  return c10::make_intrusive<Gloo>(options.store, options.rank, options.size, settings);
}

}  // namespace deepscale
