#include "python/bindings/planning.h"

#include <pybind11/stl.h>

#include "lib/formats/model/model_source.h"
#include "lib/training/blocks.h"
#include "lib/training/fit.h"
#include "lib/training/pipeline.h"
#include "python/bindings/errors.h"
#include "trainer-image/runtime/device/device.h"

namespace deepscale::python {
namespace {

/// The names are those of deepscale.plan.Options.
TrainingOptions options_from(const py::handle& given) {
  const auto take = [](const py::handle& from, const char* name, auto& field) {
    field = from.attr(name).cast<std::remove_reference_t<decltype(field)>>();
  };
  TrainingOptions options;
  take(given, "data", options.layout.data);
  take(given, "tensor", options.layout.tensor);
  take(given, "pipeline", options.layout.pipeline);
  take(given, "global_batch_size", options.global_batch_size);
  take(given, "micro_batch_size", options.micro_batch_size);
  take(given, "steps", options.steps);
  take(given, "zero_stage", options.zero.stage);
  take(given, "offload_optimizer", options.zero.offload_optimizer);
  take(given, "offload_params", options.zero.offload_parameters);
  take(given, "recompute", options.recompute);
  take(given, "seed", options.seed);
  if (const auto name = given.attr("precision").cast<std::optional<std::string>>())
    options.precision = name == "fp32"   ? Precision::kFp32
                        : name == "bf16" ? Precision::kBf16
                                         : Precision::kFp16;

  const py::object adamw = given.attr("optimizer");
  take(adamw, "lr", options.optimizer.lr);
  take(adamw, "betas", options.optimizer.betas);
  take(adamw, "eps", options.optimizer.eps);
  take(adamw, "weight_decay", options.optimizer.weight_decay);
  take(adamw, "decay_vectors", options.optimizer.decays_vectors);
  take(adamw, "max_grad_norm", options.optimizer.clip_norm);
  take(adamw, "schedule", options.optimizer.schedule);
  take(adamw, "warmup_steps", options.optimizer.warmup_steps);
  take(adamw, "min_lr", options.optimizer.min_lr);

  const py::object scaling = given.attr("gradient_scaling");
  take(scaling, "initial_scale", options.loss_scale.initial);
  take(scaling, "growth_factor", options.loss_scale.growth);
  take(scaling, "backoff_factor", options.loss_scale.backoff);
  take(scaling, "growth_interval", options.loss_scale.interval);
  return options;
}

}  // namespace

void bind_planning(py::module_& module) {
  py::class_<TrainingOptions>(module, "TrainingOptions").def(py::init(&options_from));

  py::class_<Footprint>(module, "Footprint")
      .def_readonly("weights", &Footprint::weights)
      .def_readonly("gradients", &Footprint::gradients)
      .def_readonly("optimizer", &Footprint::optimizer)
      .def_readonly("on_host", &Footprint::on_host)
      .def_property_readonly("on_device", &Footprint::on_device);

  using Elements = std::pair<int64_t, int64_t>;  // cut and whole
  module.def("footprint_of", [](Elements trained, Elements frozen, const TrainingOptions& options) {
    return footprint_of({trained.first, trained.second}, {frozen.first, frozen.second}, 1, options);
  });
  module.def("pipeline_efficiency", [](int stages, int64_t micro_batches) {
    return pipeline_efficiency({.pipeline = stages}, micro_batches);
  });
  module.def("share_of", [](int64_t count, int64_t parts, int64_t index) {
    const Range share = share_of(count, parts, index);
    return std::pair(share.begin, share.end);
  });

  py::class_<ModelSource, std::shared_ptr<ModelSource>>(module, "ModelSource")
      .def(py::init([](const std::string& json) { return std::make_shared<ModelSource>(Json::parse(json)); }))
      .def_property_readonly("parameters",
                             [](const ModelSource& self) { return parameter_count(self.config()); })
      .def_property_readonly("layers", [](const ModelSource& self) { return self.config().layers; })
      .def_property_readonly("vocabulary", [](const ModelSource& self) { return self.config().vocabulary; })
      .def_property_readonly("structure",
                             [](const ModelSource& self) { return to_text(self.config().structure); })
      .def("check_layout", [](const ModelSource& self,
                              const TrainingOptions& options) { check_layout(self.config(), options); })
      .def("footprint",
           [](const ModelSource& self, const TrainingOptions& options) {
             return state_footprint(self.config(), options);
           })
      .def("parameters_by_stage", [](const ModelSource& self, const TrainingOptions& options) {
        const ModelBlocks blocks(self.config());
        const Holdings holdings = blocks.holdings(options.layout);
        std::vector<int64_t> counts;
        for (const StageBlocks& stage : blocks.stages(options.layout.pipeline))
          counts.push_back(holdings.on(stage).total());
        return counts;
      });

  module.def("devices", [] {
    const DeviceInfo info = get_device_info();
    std::vector<std::tuple<std::string, std::string, int64_t>> devices;
    devices.reserve(info.devices.size());
    for (const auto& [device, name, bytes] : info.devices) devices.emplace_back(device.str(), name, bytes);
    return std::pair(info.backend, devices);
  });
}

}  // namespace deepscale::python
