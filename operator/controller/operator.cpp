#include "operator/controller/operator.h"

#include <malloc.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "lib/kube/lease.h"
#include "lib/process/waiter.h"
#include "lib/rpc/signing.h"
#include "operator/controller/given_up_pods.h"
#include "operator/controller/job_controller.h"
#include "operator/controller/live_environment.h"
#include "operator/controller/master_key.h"
#include "operator/controller/network_policies.h"
#include "operator/controller/watches.h"
#include "operator/metrics/metrics.h"
#include "operator/metrics/server.h"

namespace deepscale::op {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTick{500};
// After a pass, so that a stream of news of a large job is taken in batches.
constexpr std::chrono::milliseconds kLongestBreather{20};
// Longer than a call to an API server that is down can take.
constexpr std::chrono::minutes kStuckAfter{5};

/// Answers the kubelet's probes.
class Health {
 public:
  Health(const std::string& address, int port)
      : server_(address, port, [this](const std::string& path, const std::string&) {
          if (path != "/healthz" && path != "/readyz") return rpc::HttpAnswer{404, "no such path\n"};
          const bool is_well =
              path == "/readyz" ? is_ready_.load() : Clock::now() - last_beat_.load() < kStuckAfter;
          return is_well ? rpc::HttpAnswer{200, "ok\n"} : rpc::HttpAnswer{503, "not ok\n"};
        }) {}

  void beat() { last_beat_ = Clock::now(); }
  void set_ready() { is_ready_ = true; }

 private:
  std::atomic<Clock::time_point> last_beat_ = Clock::now();
  std::atomic<bool> is_ready_ = false;
  rpc::HttpServer server_;
};

PodDefaults with_key_id(PodDefaults defaults, const std::string& master_key) {
  defaults.master_key_id = rpc::master_key_id(master_key);
  return defaults;
}

/// The nodes and pods, which a standby follows too, since they take long to list.
class ClusterWatch {
 public:
  ClusterWatch(const OperatorOptions& options, kube::Client& client, const Waiter& waiter)
      : state(options.topology_levels), watches_(client, options.scope, [&] { waiter.wake(); }) {}

  /// Returns whether the first lists are there.
  bool catch_up() {
    if (!watches_.apply_to(state)) return false;
    if (!std::exchange(has_listed_, true)) {
      malloc_trim(0);  // the pages of the lists
      spdlog::info("watching {} nodes", state.nodes().size());
    }
    return true;
  }

  bool has_listed(const std::string& ns) const { return watches_.has_listed(ns); }

  ClusterState state;

 private:
  Watches watches_;
  bool has_listed_ = false;
};

/// One term as the leader. It lists the jobs after the term began, so it sees all that its predecessor wrote
/// to them.
class Leader {
 public:
  Leader(const OperatorOptions& options, kube::Client& client, const kube::Lease& lease, const Waiter& waiter,
         ClusterWatch& cluster)
      : lease_(lease),
        term_(lease.term()),
        master_key_(load_master_key(client, options.ns)),
        env_(
            client, options.address, options.link_port, [this] { return is_in_office(); },
            [&] { waiter.wake(); }),
        cluster_(cluster),
        jobs_(client, options.scope, with_key_id(options.pod_defaults, master_key_), [&] { waiter.wake(); }) {
    if (options.makes_network_policies)
      policies_.emplace(client, options.scope, options.ns, cluster.state, env_);
  }

  bool is_in_office() const { return term_ != 0 && lease_.term() == term_; }

  void serve_jobs(Health& health, Metrics& metrics) {
    const auto began = Clock::now();
    ClusterState& state = cluster_.state;
    if (!jobs_.apply_to(state)) return;
    if (!std::exchange(has_begun_, true)) spdlog::info("leading, with {} nodes", state.nodes().size());
    if (policies_ && is_in_office()) policies_->keep_for_deleted_jobs(env_.now());
    given_up_.mark(state);
    const auto is_listed = [&](const std::string& ns) {
      return jobs_.has_listed(ns) && cluster_.has_listed(ns);
    };
    const auto prepare = [&](const Job& job) {
      health.beat();
      return policies_ ? policies_->keep(job, env_.now()) : Preparation();
    };
    if (controller_.run_pass(is_listed, prepare))
      metrics.note_pass(controller_.jobs(), state.nodes().size(), Clock::now() - began, env_.now(),
                        state.node_wakeups());
  }

 private:
  const kube::Lease& lease_;
  int64_t term_;
  std::string master_key_;
  LiveEnvironment env_;
  ClusterWatch& cluster_;
  Watches jobs_;
  std::optional<NetworkPolicies> policies_;
  GivenUpPods given_up_{env_};
  JobController controller_{env_, cluster_.state, master_key_};
  bool has_begun_ = false;
};

/// The pod's name, and what tells this process from an earlier one in that pod.
std::string holder_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return std::string(host.data()) + "_" + rpc::random_hex(4);
}

}  // namespace

void run_operator(const OperatorOptions& options) {
  const Waiter waiter({SIGTERM, SIGINT});
  Metrics metrics;
  Health health(options.address, options.health_port);
  const kube::Config config = kube::load_config(kube::ConfigSource::from_environment());
  const MetricsServer metrics_server(options.address, options.metrics_port, metrics, config);
  kube::Client client(config, {.user_agent = "deepscale-operator"});
  const kube::Lease lease(
      config, {.ns = options.ns,
               .name = "deepscale-operator",
               .holder = holder_name(),
               .on_change = [&] { waiter.wake(); },
               .on_error = [](const std::string& problem) { spdlog::warn("the lease: {}", problem); }});
  ClusterWatch cluster(options, client, waiter);
  std::optional<Leader> leader;
  while (waiter.wait({}, kTick).empty()) {
    health.beat();
    if (lease.is_known()) health.set_ready();
    if (leader && !leader->is_in_office()) {
      spdlog::warn("the lease has lapsed; standing by");
      metrics.stand_by();
      leader.reset();
      cluster.state.remove_all_jobs();
    }
    try {
      if (!leader && lease.term() != 0) leader.emplace(options, client, lease, waiter, cluster);
    } catch (const kube::ApiError& error) {
      if (error.forbidden()) throw;
      spdlog::warn("cannot begin to lead yet: {}", error.what());
    }
    const auto began = Clock::now();
    try {
      if (cluster.catch_up() && leader) leader->serve_jobs(health, metrics);
    } catch (const std::system_error& error) {
      spdlog::warn("cannot start a thread: {}", error.what());
    }
    if (!leader) cluster.state.expire(std::chrono::system_clock::now());
    std::this_thread::sleep_for(std::min<Clock::duration>(2 * (Clock::now() - began), kLongestBreather));
  }
  spdlog::info("stopping; running jobs go on training");
}

}  // namespace deepscale::op
