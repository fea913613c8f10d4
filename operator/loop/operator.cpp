#include "operator/loop/operator.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <csignal>

#include "link/signing.h"
#include "operator/loop/job_driver.h"
#include "operator/loop/master_key.h"
#include "operator/loop/watches.h"
#include "process/waiter.h"

namespace deepscale::op {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTick{500};
// Longer than a call to an API server that is down can take.
constexpr std::chrono::minutes kStuckAfter{5};

/// Answers the kubelet's probes.
class Health {
 public:
  Health(const std::string& address, int port)
      : server_(address, port, [this](const std::string& path, const std::string&) {
          if (path != "/healthz" && path != "/readyz") return link::HttpAnswer{404, "no such path\n"};
          const bool is_well =
              path == "/readyz" ? is_ready_.load() : Clock::now() - last_beat_.load() < kStuckAfter;
          return is_well ? link::HttpAnswer{200, "ok\n"} : link::HttpAnswer{503, "not ok\n"};
        }) {}

  void beat() { last_beat_ = Clock::now(); }
  /// Returns whether that is new.
  bool set_ready() { return !is_ready_.exchange(true); }

 private:
  std::atomic<Clock::time_point> last_beat_ = Clock::now();
  std::atomic<bool> is_ready_ = false;
  link::HttpServer server_;
};

}  // namespace

void run_operator(const OperatorOptions& options) {
  const Waiter waiter({SIGTERM, SIGINT});
  Health health(options.address, options.health_port);
  kube::Client client(kube::load_config(kube::ConfigSource::from_environment()),
                      {.user_agent = "deepscale-operator"});
  const std::string master_key = load_master_key(client, options.ns);
  link::Fleet fleet(
      {.address = options.address, .port = options.link_port, .on_news = [&](auto&) { waiter.wake(); }});
  ClusterState state(options.topology_levels);
  Watches watches(client, options.pod_defaults, [&] { waiter.wake(); });
  std::map<std::string, JobDriver> drivers;

  while (waiter.wait({}, kTick).empty()) {
    health.beat();
    if (!watches.apply_to(state)) continue;
    if (health.set_ready()) spdlog::info("watching jobs on {} nodes", state.nodes().size());
    state.expire(std::chrono::system_clock::now());
    std::erase_if(drivers, [&](const auto& driver) { return state.find_job(driver.first) == nullptr; });
    std::set<std::string> awaited;
    std::vector<std::string> uids = state.jobs_in_turn();
    // Those that hold nodes go first: while they wait, their nodes stand idle.
    std::ranges::stable_partition(uids, [&](const std::string& uid) {
      const Phase phase = state.find_job(uid)->status.phase;
      return phase == Phase::kRunning || phase == Phase::kRecovering;
    });
    for (const std::string& uid : uids) {
      if (!drivers.contains(uid)) {
        drivers.try_emplace(uid, link::JobIdentity{uid, link::job_key(master_key, uid)}, client, fleet,
                            state);
      }
      JobDriver& driver = drivers.at(uid);
      driver.run(std::chrono::system_clock::now(), awaited);
      awaited.insert(driver.awaited().begin(), driver.awaited().end());
      health.beat();
    }
  }
  spdlog::info("stopping; running jobs go on training");
}

}  // namespace deepscale::op
