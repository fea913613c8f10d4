#include "trainer-image/runtime/train/module_trainer.h"

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/training/parameter_use.h"
#include "trainer-image/runtime/comm/agreement.h"

namespace deepscale {

ModuleTrainer::ModuleTrainer(Module module, const TrainingOptions& options, const Mesh& mesh)
    : module_(std::move(module)), trainer_(as_stage(), options, mesh) {}

HookedStage ModuleTrainer::as_stage() {
  return {std::bind_front(&ModuleTrainer::run_micro_batch, this), module_.blocks,
          std::bind_front(&ModuleTrainer::attempt, this), module_.buffers};
}

// After a failure the rank goes through the remaining passes without the module, since the others count on
// its part in the collectives.
void ModuleTrainer::attempt(const std::function<void()>& pass) {
  if (failure_) return;
  try {
    module_.translating(pass);
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    if (trainer_.mesh().layout.tensor > 1) trainer_.mesh().world->interruption()->give_up(failure_);
  }
}

// A scalar between stages stands for a micro-batch that did not get through.
torch::Tensor ModuleTrainer::run_micro_batch(const torch::Tensor& received, const Pass& pass) {
  const Mesh& mesh = trainer_.mesh();
  const int64_t index = pass.targets[0].item<int64_t>() / trainer_.options().micro_batch_size;
  torch::Tensor output;
  if (mesh.is_first_stage() || received.dim() > 0)
    attempt([&] { output = (*forward_)(index, mesh.is_first_stage() ? torch::Tensor() : received); });
  if (!output.defined()) return torch::zeros({}, mesh.device());
  if (!mesh.is_last_stage() || mesh.layout.tensor == 1) return output;
  // Each rank of a tensor group has the whole loss, and is to have a part of its gradient.
  return output.detach() + (output - output.detach()) / mesh.layout.tensor;
}

void ModuleTrainer::run_passes(const Forward& forward, const std::function<void()>& passes) {
  forward_ = &forward;
  try {
    hooks().hold(1);
    passes();
    hooks().let_go(1);
  } catch (const std::exception&) {
    trainer_.mesh().world->interruption()->give_up(std::current_exception());
    throw;
  }
  share_failure(trainer_.mesh().everyone, std::exchange(failure_, nullptr));
}

StepRun ModuleTrainer::run(const Forward& forward, const RunOptions& options) {
  const torch::Tensor rows = torch::arange(trainer_.local_batch_size());
  const torch::AutoGradMode mode(true);
  StepRun run;
  hooks().take_used();
  try {
    run_passes(forward, [&] { run = trainer_.run_on_own_loss(rows, rows, 1, {}, options); });
    review_use(hooks().take_used());
  } catch (const std::exception&) {
    trainer_.optimizer().discard_gradients();
    throw;
  }
  return run;
}

double ModuleTrainer::evaluate(const Forward& forward, int64_t micro_batches) {
  const torch::Tensor rows = torch::arange(micro_batches * trainer_.options().micro_batch_size);
  double total = 0;
  run_passes(forward, [&] { total = trainer_.evaluate_own_loss(rows, rows); });
  return total;
}

void ModuleTrainer::review_use(const std::set<const void*>& used) {
  const Mesh& mesh = trainer_.mesh();
  std::set<std::string_view> names;
  for (const Block& block : module_.blocks) {
    for (const Parameter& parameter : block.parameters) {
      if (used.contains(parameter.tensor.unsafeGetTensorImpl())) names.insert(parameter.parts.front().name);
    }
  }
  std::string marks;
  for (const std::string& name : module_.trained) marks += names.contains(name) ? '1' : '0';
  // Nearly always every rank has used all, and then their marks need not travel.
  const bool is_all = names.size() == module_.trained.size();
  if (mesh.everyone.min(is_all ? 1 : 0) > 0) return;

  const ParameterUse use = judge_parameter_use(mesh.everyone.all_gather_values(marks), mesh.layout);
  if (use.uneven && !module_.allows_uneven_use) {
    throw InputError(
        formatted("{} got a gradient on rank {} and none on rank {}. If the model is meant to leave "
                  "parameters out, give the trainer find_unused_parameters=True",
                  module_.trained[use.uneven->parameter], use.uneven->used_by, use.uneven->unused_by));
  }
  if (use.unused.size() == module_.trained.size() && !module_.allows_uneven_use)
    throw InputError("the loss depends on no parameter that is trained. Look for a detach() or a no_grad()");
  std::set<std::string> spared;
  for (const size_t place : use.unused) spared.insert(module_.trained[place]);
  trainer_.optimizer().spare(std::move(spared));
}

}  // namespace deepscale
