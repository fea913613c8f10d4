// deepscale-probe: what the GPU kit needs from inside the runtime. It prints JSON.

#include <iostream>

#include "tools/gpu_kit/probe/probe.h"
#include "trainer-image/runtime/device/device.h"

int main(int argc, char** argv) {
  using namespace deepscale;
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words == std::vector<std::string>{"kernels"}) {
      std::cout << probe::check_kernels(open_device({})) << '\n';
    } else if (words.size() == 2 && words[0] == "steps") {
      std::cout << probe::measure_steps(Json::parse(words[1])) << '\n';
    } else {
      std::cerr << "Usage: deepscale-probe kernels | steps TRAIN_JSON\n";
      return 2;
    }
  } catch (const c10::Error& error) {
    std::cerr << "error: " << error.what_without_backtrace() << '\n';
    return 1;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
