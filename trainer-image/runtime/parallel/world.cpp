#include "trainer-image/runtime/parallel/world.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "lib/base/format.h"
#include "lib/recovery/rank_protocol.h"
#include "trainer-image/runtime/comm/backends.h"
#include "trainer-image/runtime/comm/store.h"
#include "trainer-image/runtime/comm/tree_links.h"
#include "trainer-image/runtime/device/device.h"
#include "trainer-image/runtime/ops/choice.h"

namespace deepscale {
namespace {

// Agents notice a lost rank or node within seconds, so these only end waits that nothing else explains.
constexpr std::chrono::minutes kMeetingTimeout{10};
constexpr std::chrono::minutes kCollectiveTimeout{30};
// Under an agent it is recovery.hangTimeout that decides, and that may be raised while the ranks run.
constexpr std::chrono::days kWatchedCollectiveTimeout{7};

std::chrono::milliseconds collective_timeout() {
  return variable(kEventsVariable).empty() ? kCollectiveTimeout : kWatchedCollectiveTimeout;
}

}  // namespace

template <typename Call>
auto World::await(Call call) -> decltype(call()) {
  const auto result = std::make_shared<decltype(call())>();
  const auto block = [result, call] { blaming_peers([&] { *result = call(); }); };
  interruption_ ? interruption_->wait(block) : block();
  return std::move(*result);
}

std::shared_ptr<World> World::join(const RankEnvironment& place, Host host) {
  return std::make_shared<World>(place, open_device(place), std::move(host));
}

World::World(const RankEnvironment& place, torch::Device device, Host host)
    : place_(place),
      device_(device),
      operations_(choose_operations(device)),
      waits_(std::make_shared<WaitMeter>(device)),
      interruption_(std::move(host.interruption)),
      store_(std::move(host.store)) {
  if (size() == 1 || store_) return;
  const MeetingPoint point{place.master_address, place.master_port,
                           formatted("{} {} {}", place.rendezvous_key, place.run, place.attempt)};
  if (rank() == 0 && !place.launcher_has_store) server_ = std::make_unique<StoreServer>(point, size());
  own_address_ = await([point] { return local_address(await_listener(point, kMeetingTimeout)); });
  if (!place.launcher_has_store) {
    store_ = connect_to_store(point, kMeetingTimeout);
    return;
  }
  c10d::TCPStoreOptions options;
  options.port = place.master_port;
  options.waitWorkers = false;
  options.timeout = kMeetingTimeout;
  blaming_peers([&] { store_ = c10::make_intrusive<c10d::TCPStore>(place.master_address, options); });
}

Group World::form_group(int color, int rank, int size) { return form(color, rank, size, device_); }

Group World::form_group_on_host(int color, int rank, int size) {
  return form(color, rank, size, torch::kCPU);
}

// A launcher's store outlives an attempt.
c10::intrusive_ptr<c10d::Store> World::store_for_next_group(int color) {
  const std::string prefix =
      formatted("deepscale/{}/{}/{}/{}", place_.run, place_.attempt, groups_formed_++, color);
  return store_ ? c10::make_intrusive<c10d::PrefixStore>(prefix, store_) : nullptr;
}

HostGroup World::form_host_group(int color, int rank, int size) {
  const auto store = store_for_next_group(color);
  if (size == 1) return {};
  return await([=, slots = place_.local_world_size, address = listening_address(own_address_),
                interruption = interruption_] {
    // Nodes may differ in their ranks, and all must build the same tree.
    if (rank == 0) store->set("slots", std::to_string(slots));
    const TreePlace place = place_in_tree(rank, size, std::stoi(store->get_to_str("slots")));
    return HostGroup(rank, size, place,
                     connect_tree({store, rank, place, address, collective_timeout(), interruption}));
  });
}

Group World::form(int color, int rank, int size, torch::Device device) {
  const BackendOptions options{store_for_next_group(color), rank, size, collective_timeout()};
  if (size == 1) return {};
#ifdef DEEPSCALE_CUDA
  if (device.is_cuda()) {  // whose waits are the stream's, and must stay on this thread
    Group group;
    blaming_peers([&] { group = Group(make_nccl_backend(options), device, {waits_}); });
    return group;
  }
#endif
  return {await([options, address = own_address_] { return make_gloo_backend(options, address); }),
          device,
          {waits_, interruption_}};
}

}  // namespace deepscale
