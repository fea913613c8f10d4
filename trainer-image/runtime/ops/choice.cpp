#include "trainer-image/runtime/ops/choice.h"

#include <c10/util/ScopeExit.h>

#include <iostream>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "trainer-image/runtime/device/environment.h"
#include "trainer-image/runtime/device/repeatable.h"
#include "trainer-image/runtime/ops/fused.h"

namespace deepscale {
namespace {

std::optional<std::string> fault_in_trials(const Operations& candidate, Results (Trial::*run)(),
                                           torch::Device device, std::span<const TrialSizes> all_sizes) {
  const Operations plain = plain_operations();
  for (const TrialSizes& sizes : all_sizes) {
    for (const auto type : {torch::kFloat, torch::kHalf, torch::kBFloat16}) {
      const auto results = [&] { return (Trial(candidate, device, sizes, type, type).*run)(); };
      const Results found = results();
      if (differs(found, (Trial(plain, device, sizes, type, torch::kFloat).*run)(), type))
        return formatted("{} in {}", kDiffers, c10::toString(type));
      if (!are_same_bits(found, results())) return kDoesNotRepeat;
    }
  }
  return std::nullopt;
}

void for_each_operation(const auto& call) {
  call("linear layer", &Operations::linear, &Trial::linear);
  call("embedding", &Operations::embedding, &Trial::embedding);
  call("norm", &Operations::norm, &Trial::norm);
  call("dropout", &Operations::dropout, &Trial::dropout);
  call("rotary embedding", &Operations::rotate, &Trial::rotate);
  call("rotary embedding of joined heads", &Operations::rotate_heads, &Trial::rotate_heads);
  call("activation", &Operations::activated_linear, &Trial::activated_linear);
  call("product for experts", &Operations::experts, &Trial::experts);
  call("attention", &Operations::attention, &Trial::attention);
  call("loss", &Operations::head_loss, &Trial::head_loss);
  call("gradient norm", &Operations::squared_norm, &Trial::squared_norm);
  call("AdamW", &Operations::adamw, &Trial::adamw);
}

}  // namespace

Operations fused_operations() {
  return {fused::linear,           fused::embedding,    fused::norm,
          fused::dropout,          fused::rotate,       fused::rotate_heads,
          fused::activated_linear, fused::experts,      fused::attention,
          fused::head_loss,        fused::squared_norm, fused::adamw};
}

std::vector<std::string> replace_differing(Operations& operations, torch::Device device,
                                           std::span<const TrialSizes> sizes) {
  const torch::AutoGradMode mode(true);
  const RepeatableAlgorithms repeatable(device);
  // TF32, which a container's variables can turn on, would round fp32 as coarsely as fp16.
  at::Context& context = at::globalContext();
  const bool had_tf32 =
      context.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) == at::Float32Precision::TF32;
  if (had_tf32) context.setAllowTF32CuBLAS(false);
  const auto restore = c10::make_scope_exit([&] {
    if (had_tf32) context.setAllowTF32CuBLAS(true);
  });
  std::vector<std::string> replaced;
  for_each_operation([&](const char* name, auto member, Results (Trial::*run)()) {
    std::optional<std::string> fault;
    try {
      fault = fault_in_trials(operations, run, device, sizes);
    } catch (const c10::OutOfMemoryError&) {
      throw;  // the choice decides the bits, so it must not depend on what memory happens to be free
    } catch (const c10::Error& error) {  // as when the build has no code for this GPU
      fault = error.what_without_backtrace();
    }
    if (!fault) return;
    replaced.push_back(formatted("{} ({})", name, *fault));
    operations.*member = plain_operations().*member;
  });
  return replaced;
}

Operations choose_operations(torch::Device device) {
  constexpr const char* kVariable = "DEEPSCALE_KERNELS";
  const std::string wanted = variable(kVariable, "fused");
  if (wanted == "plain") return plain_operations();
  if (wanted != "fused")
    throw InputError(formatted("the variable {} must be fused or plain, not {}", kVariable, wanted));
  Operations operations = fused_operations();
  if (device.is_cpu()) return operations;
  for (const std::string& name : replace_differing(operations, device))
    std::cerr << formatted("warning: on {} the fused {} fails its check, so the plain one is used\n",
                           device.str(), name);
  return operations;
}

Operations common_operations(Operations own, const HostGroup& group) {
  const Operations plain = plain_operations();
  std::vector<double> is_plain;
  for_each_operation(
      [&](const char*, auto member, auto) { is_plain.push_back(own.*member == plain.*member); });
  const std::vector<double> on_any_rank = group.sum_and_max(is_plain, 0);
  int64_t index = 0;
  for_each_operation([&](const char*, auto member, auto) {
    if (on_any_rank[index++] > 0) own.*member = plain.*member;
  });
  return own;
}

}  // namespace deepscale
