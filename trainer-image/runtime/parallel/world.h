#pragma once

#include <memory>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "lib/training/host_group.h"
#include "trainer-image/runtime/comm/group.h"
#include "trainer-image/runtime/comm/store_server.h"
#include "trainer-image/runtime/device/environment.h"
#include "trainer-image/runtime/ops/operations.h"

namespace deepscale {

/// This process among all the ranks of a job: its device, and the means to form groups. A process joins
/// once; trainers that live in it at the same time or in turn share the result.
class World {
 public:
  /// What the program around it may supply.
  struct Host {
    c10::intrusive_ptr<c10d::Store> store;       ///< Where the ranks have met already.
    std::shared_ptr<Interruption> interruption;  ///< For the waits of the host.
  };

  /// Selects the device and meets the other ranks. Throws InputError or PeerLost.
  static std::shared_ptr<World> join(const RankEnvironment& place = RankEnvironment::from_variables(),
                                     Host host = {});

  World(const RankEnvironment& place, torch::Device device, Host host = {});

  const RankEnvironment& place() const { return place_; }
  int rank() const { return place_.rank; }
  int size() const { return place_.world_size; }
  torch::Device device() const { return device_; }
  const Operations& operations() const { return operations_; }

  const std::shared_ptr<Interruption>& interruption() const { return interruption_; }
  /// Of the groups from `form_group` and `form_group_on_host`.
  WaitMeter& waits() const { return *waits_; }

  /// Every rank calls these in the same order. Those that give the same `color` form a group for tensors on
  /// their devices: with NCCL on GPUs, which uses streams of its own, else with Gloo.
  Group form_group(int color, int rank, int size);
  /// The same for tensors on the host.
  Group form_group_on_host(int color, int rank, int size);
  /// The same for values, with a few sockets in each rank.
  HostGroup form_host_group(int color, int rank, int size);
  /// Of all ranks.
  HostGroup form_host_group() { return form_host_group(0, rank(), size()); }

 private:
  Group form(int color, int rank, int size, torch::Device device);
  c10::intrusive_ptr<c10d::Store> store_for_next_group(int color);
  /// Returns what `call` does, which must own all that it uses.
  template <typename Call>
  auto await(Call call) -> decltype(call());

  RankEnvironment place_;
  torch::Device device_;
  Operations operations_;
  std::shared_ptr<WaitMeter> waits_;
  std::shared_ptr<Interruption> interruption_;
  std::string own_address_;
  std::unique_ptr<StoreServer> server_;  // on rank 0
  c10::intrusive_ptr<c10d::Store> store_;
  int groups_formed_ = 0;
};

}  // namespace deepscale
