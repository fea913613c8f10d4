#include "trainer-image/runtime/rank/micro_batch.h"

#include "lib/planner/search.h"
#include "trainer-image/runtime/device/device.h"

namespace deepscale {

int64_t settle_micro_batch(const TrainSpec& spec, const ModelConfig& model, World& world) {
  if (!spec.is_micro_batch_open || !world.device().is_cuda()) return spec.micro_batch_size;
  const DeviceInfo::Entry gpu = get_device_info().devices.at(world.device().index());
  planner::Workload work{static_cast<const TrainingOptions&>(spec)};
  work.sequence_length = spec.data.sequence_length.value();
  work.slots_per_node = world.place().local_world_size;
  const Labels labels{{"nvidia.com/gpu.product", gpu.name},
                      {"nvidia.com/gpu.memory", std::to_string(gpu.memory_bytes >> 20)}};
  const int64_t own =
      planner::default_micro_batch(ModelBlocks(model), work, planner::hardware_of(labels).value());
  return static_cast<int64_t>(world.form_host_group().min(static_cast<double>(own)));
}

}  // namespace deepscale
