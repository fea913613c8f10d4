#pragma once

// All that JobDriver does outside its own memory: time, threads, the API server and the agents. The
// simulation puts its own in the place of LiveEnvironment, and so runs the real driver.

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>

#include "lib/kube/client.h"
#include "lib/rpc/channel.h"
#include "operator/policy/decision.h"

namespace deepscale::op {

/// Work that goes on beside the caller. The destructor asks it to stop, and waits.
class Task {
 public:
  virtual ~Task() = default;
  virtual bool ends_within(std::chrono::milliseconds time) = 0;
};

/// Tasks may call it too, so it must be as thread-safe as they are concurrent.
class Environment {
 public:
  using Work = std::function<void(const std::stop_token&)>;

  virtual ~Environment() = default;

  virtual Time now() const = 0;
  virtual std::chrono::steady_clock::time_point steady_now() const = 0;
  /// False for good once this operator has lost the lease.
  virtual bool may_act() const = 0;
  /// Asks for another pass over the jobs.
  virtual void wake() = 0;

  /// `work` must not throw. With `wakes`, its end asks for another pass.
  virtual std::unique_ptr<Task> start(Work work, bool wakes) = 0;
  /// Calls `each` with the indices below `count`, in no set order, until one call throws, which this then
  /// does too.
  virtual void in_parallel(size_t count, const std::function<void(size_t)>& each) = 0;

  // As in kube::Client, but `create` is its create_briefly.
  virtual std::optional<Json> get(const kube::Resource& resource, const std::string& ns,
                                  const std::string& name) = 0;
  virtual kube::Listing list(const kube::Resource& resource, const kube::Selection& selection) = 0;
  virtual Json create(const kube::Resource& resource, const std::string& ns, Json object) = 0;
  virtual void create_as_dry_run(const kube::Resource& resource, const std::string& ns,
                                 const Json& object) = 0;
  virtual Json replace_status(const kube::Resource& resource, const std::string& ns, const Json& object) = 0;
  virtual void merge_patch(const kube::Resource& resource, const std::string& ns, const std::string& name,
                           const Json& patch) = 0;
  virtual void patch_status(const kube::Resource& resource, const std::string& ns, const std::string& name,
                            const Json& patch) = 0;
  virtual void remove(const kube::Resource& resource, const std::string& ns, const std::string& name,
                      const kube::DeleteOptions& options) = 0;

  // As in rpc::Fleet.
  virtual void direct(const rpc::JobIdentity& job, const AgentOrders& orders,
                      std::optional<Seconds> halt_after) = 0;
  virtual void forget(const std::string& job_uid) = 0;
  virtual std::map<std::string, Contact> contacts(const std::string& job_uid) const = 0;
  virtual bool take_news(const std::string& job_uid) = 0;
};

}  // namespace deepscale::op
