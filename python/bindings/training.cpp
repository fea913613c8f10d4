#include "python/bindings/training.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>
#include <unistd.h>

#include "python/bindings/errors.h"
#include "trainer-image/runtime/comm/agreement.h"
#include "trainer-image/runtime/comm/collectives.h"
#include "trainer-image/runtime/rank/script_run.h"
#include "trainer-image/runtime/train/llm_trainer.h"
#include "trainer-image/runtime/train/module_trainer.h"

namespace deepscale::python {
namespace {

using WithoutGil = py::call_guard<py::gil_scoped_release>;
using MaybeTensor = std::optional<torch::Tensor>;

struct JoinedWorld {
  std::shared_ptr<World> world;
  HostGroup everyone;
};

/// `met` is torch.distributed's store, rank and size.
JoinedWorld join(const std::optional<std::tuple<c10::intrusive_ptr<c10d::Store>, int, int>>& met) {
  RankEnvironment place = RankEnvironment::from_variables();
  World::Host host{.interruption = interruption_by_signals()};
  if (met) std::tie(host.store, place.rank, place.world_size) = *met;
  if (variable("LOCAL_WORLD_SIZE").empty() && place.is_on_one_machine())
    place.local_world_size = place.world_size;
  const std::shared_ptr<World> world = World::join(place, std::move(host));
  return {world, world->form_host_group()};
}

/// One of the two trainers, and its run.
struct Session {
  std::shared_ptr<World> world;
  std::optional<ModuleTrainer> module;
  std::optional<LLMTrainer> llm;
  std::optional<ScriptRun> run;
  ScriptRun::Settings settings;
  pid_t process = getpid();

  DistributedTrainer& trainer() { return module ? module->trainer() : llm.value().trainer(); }
};

/// Its threads may need the GIL to free a tensor. Once the world has given up they may never end, and
/// a fork has none of them.
struct DeleteWithoutGil {
  void operator()(Session* session) const {
    const py::gil_scoped_release released;
    if (getpid() == session->process && !session->world->interruption()->has_given_up()) delete session;
  }
};
using OwnedSession = std::unique_ptr<Session, DeleteWithoutGil>;

/// The name, the tensor, the shape of the whole and the tensor's place in that.
using GivenParameter = std::tuple<std::string, torch::Tensor, Shape, Shape>;
using GivenBlock = std::pair<std::vector<GivenParameter>, std::vector<torch::Tensor>>;

Block block_from(const GivenBlock& given) {
  Block block{.buffers = given.second};
  for (const auto& [name, tensor, whole, offset] : given.first) {
    block.parameters.push_back(
        {tensor,
         {{name, whole, {offset, tensor.sizes().vec()}}},
         tensor.sizes() == whole ? Parameter::Copies::kAll : Parameter::Copies::kDataParallel});
  }
  return block;
}

OwnedSession module_session(const Mesh& mesh, const TrainingOptions& options, const std::string& kind,
                            const std::vector<GivenBlock>& blocks,
                            const std::map<std::string, std::pair<Shape, bool>>& weights,
                            const std::function<Buffers(bool)>& buffers, bool allows_uneven_use) {
  OwnedSession session(new Session{.world = mesh.world, .settings = {.identity = {{"module", kind}}}});
  // A rank that is alone is in step with itself after Ctrl-C too.
  Interruption* interruption = mesh.world->size() > 1 ? mesh.world->interruption().get() : nullptr;
  ModuleTrainer::Module module{.buffers = buffers,
                               .allows_uneven_use = allows_uneven_use,
                               .translating = std::bind_front(keeping_python_errors, interruption)};
  std::ranges::transform(blocks, std::back_inserter(module.blocks), block_from);
  for (const auto& [name, weight] : weights) {
    session->settings.weights[name] = {weight.first, weight.second};
    if (weight.second) module.trained.push_back(name);
  }
  const py::gil_scoped_release released;
  session->module.emplace(std::move(module), options, mesh);
  return session;
}

OwnedSession llm_session(const JoinedWorld& joined, const TrainingOptions& options,
                         const std::shared_ptr<ModelSource>& source) {
  const ModelConfig& config = source->config();
  OwnedSession session(new Session{
      .world = joined.world,
      .settings = {
          .identity = {{"model", config.structure}}, .config = config.source, .source = source->folder()}});
  for (const ParameterShape& each : parameter_shapes(config))
    session->settings.weights[each.name] = {each.shape};
  const py::gil_scoped_release released;
  session->llm.emplace(source, options).allocate(joined.world);
  session->llm->initialize();
  return session;
}

ModuleTrainer::Forward forward_from(std::function<MaybeTensor(int64_t, MaybeTensor)> forward) {
  return [forward = std::move(forward)](int64_t index, const torch::Tensor& received) {
    return forward(index, received.defined() ? MaybeTensor(received) : std::nullopt)
        .value_or(torch::Tensor());
  };
}

std::map<std::string, int64_t> statistics_of(Session& session) {
  const DistributedTrainer::Statistics all = session.trainer().statistics();
  return {{"step", all.steps},
          {"skipped_steps", all.skipped_steps},
          {"samples", all.samples},
          {"held_bytes", all.memory.device.held},
          {"peak_bytes", all.memory.device.peak}};
}

void bind_world(py::module_& module) {
  // It lasts as long as the process: closing its connections would wait for transfers that were given up.
  py::class_<JoinedWorld, std::unique_ptr<JoinedWorld, py::nodelete>>(module, "World")
      .def(py::init(&join), WithoutGil())
      .def_property_readonly("rank", [](const JoinedWorld& self) { return self.world->rank(); })
      .def_property_readonly("size", [](const JoinedWorld& self) { return self.world->size(); })
      .def_property_readonly("device", [](const JoinedWorld& self) { return self.world->device(); })
      .def("begin_call",
           [](const JoinedWorld& self, const std::string& call, const py::object& raised, double value) {
             const std::exception_ptr failure = failure_from(raised);
             const py::gil_scoped_release released;
             return begin_call(self.everyone, call, failure, value);
           })
      .def(
          "check_alike",
          [](const JoinedWorld& self, const std::vector<std::string>& lines, const std::string& problem) {
            check_alike(self.everyone, lines, problem);
          },
          WithoutGil());

  py::class_<Mesh>(module, "Mesh")
      .def(py::init([](const JoinedWorld& joined, const TrainingOptions& options) {
             return Mesh(joined.world, options.layout);
           }),
           WithoutGil())
      .def(
          "sum_terms",
          [](const Mesh& self, const torch::Tensor& term) { return all_reduce_parts(term, self.tensor); },
          WithoutGil())
      .def(
          "gather_columns",
          [](const Mesh& self, const torch::Tensor& own) {
            return all_gather_sequence(own, self.tensor, own.size(1) * self.tensor.size());
          },
          WithoutGil());

  module.def("coordinates_of", [](const TrainingOptions& options, int rank) {
    const Coordinates at = coordinates_of(options.layout, rank);
    return std::tuple(at.tensor, at.data, at.stage);
  });
  module.def("rank_and_size", [] {
    const RankEnvironment place = RankEnvironment::from_variables();
    return std::pair(place.rank, place.world_size);
  });
  module.def("tell_error", [](const std::string& message) { Events().error(message); });
}

void bind_run(py::class_<Session, OwnedSession>& session) {
  session
      .def(
          "start",
          [](Session& self, const std::string& folder, bool is_jobs, int64_t every_steps, int64_t keep) {
            if (is_jobs) wait_for_stores(std::make_shared<Events>());
            ScriptRun::Settings settings = self.settings;
            settings.folder = folder;
            settings.is_jobs_folder = is_jobs;
            settings.every_steps = every_steps;
            settings.keep = keep;
            self.run.emplace(self.trainer(), std::move(settings));
          },
          WithoutGil())
      .def("request_stop", [](Session& self) { self.run.value().request_stop(); })
      .def(
          "stops_between_steps", [](Session& self) { return self.run.value().stops_between_steps(); },
          WithoutGil())
      .def(
          "save", [](Session& self, const std::string& folder) { return self.run.value().save(folder); },
          WithoutGil())
      .def(
          "load", [](Session& self, const std::string& path) { self.run.value().load(path); }, WithoutGil())
      .def(
          "finish", [](Session& self) { self.run.value().finish(); }, WithoutGil())
      .def(
          "whole_weights", [](Session& self, bool keeps) { return self.run.value().whole_weights(keeps); },
          WithoutGil())
      .def(
          "whole_buffers",
          [](Session& self, const Buffers& like) { return self.run.value().whole_buffers(like); },
          WithoutGil())
      .def("statistics", &statistics_of)
      .def("footprint", [](Session& self) { return self.trainer().optimizer().statistics().bytes; });
}

void bind_module(py::class_<Session, OwnedSession>& session) {
  using Forward = std::function<MaybeTensor(int64_t, MaybeTensor)>;
  session.def_static("of_module", &module_session)
      .def(
          "train_module",
          [](Session& self, const Forward& forward, double targets, std::optional<double> rate) {
            return self.run.value().step(
                [&](const RunOptions& options) {
                  return self.module.value().run(forward_from(forward), options);
                },
                targets, rate);
          },
          WithoutGil())
      .def(
          "evaluate_module",
          [](Session& self, const Forward& forward, int64_t micro_batches) {
            return self.module.value().evaluate(forward_from(forward), micro_batches);
          },
          WithoutGil())
      .def("is_in_pass", [](Session& self) { return self.module.value().hooks().is_in_pass(); })
      .def(
          "enter", [](Session& self, size_t block) { self.module.value().hooks().enter(block); },
          WithoutGil())
      .def(
          "leave", [](Session& self, size_t block) { self.module.value().hooks().leave(block); },
          WithoutGil())
      .def(
          "hold", [](Session& self, size_t blocks) { self.module.value().hooks().hold(blocks); },
          WithoutGil())
      .def(
          "let_go", [](Session& self, size_t blocks) { self.module.value().hooks().let_go(blocks, true); },
          WithoutGil());
}

void bind_llm(py::class_<Session, OwnedSession>& session) {
  session.def_static("of_llm", &llm_session)
      .def(
          "train_llm",
          [](Session& self, const torch::Tensor& tokens, const torch::Tensor& mask,
             const MaybeTensor& positions, double targets, std::optional<double> rate) {
            return self.run.value().step(
                [&](const RunOptions& options) {
                  const torch::AutoGradMode mode(true);
                  return self.llm.value().run_batch(tokens, mask, positions.value_or(torch::Tensor()),
                                                    options);
                },
                targets, rate);
          },
          WithoutGil())
      .def(
          "evaluate_llm",
          [](Session& self, const torch::Tensor& tokens, const torch::Tensor& mask,
             const MaybeTensor& positions) {
            const auto [loss, targets] =
                self.llm.value().evaluate(tokens, mask, positions.value_or(torch::Tensor()));
            return loss / std::max(targets, 1.0);
          },
          WithoutGil())
      .def(
          "forward_llm",
          [](Session& self, const torch::Tensor& tokens) {
            const torch::Tensor output = self.trainer().pipeline().forward(tokens);
            return output.defined() ? MaybeTensor(output) : std::nullopt;
          },
          WithoutGil());
}

}  // namespace

void bind_training(py::module_& module) {
  bind_world(module);
  py::class_<StepResult>(module, "StepResult")
      .def_readonly("loss", &StepResult::loss)
      .def_readonly("gradient_norm", &StepResult::gradient_norm)
      .def_readonly("learning_rate", &StepResult::learning_rate)
      .def_readonly("loss_scale", &StepResult::loss_scale)
      .def_readonly("seconds", &StepResult::seconds)
      .def_readonly("stop_requested", &StepResult::stop_requested);
  py::class_<Session, OwnedSession> session(module, "Session");
  bind_run(session);
  bind_module(session);
  bind_llm(session);
}

}  // namespace deepscale::python
