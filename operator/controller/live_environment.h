#pragma once

#include "lib/rpc/fleet.h"
#include "operator/controller/environment.h"

namespace deepscale::op {

/// The real clocks, threads, API server and agents.
class LiveEnvironment : public Environment {
 public:
  /// Agents report to `address` and `port`. Other threads call `may_act` and `wake`.
  LiveEnvironment(kube::Client& client, std::string address, int port, std::function<bool()> may_act,
                  std::function<void()> wake);

  Time now() const override { return std::chrono::system_clock::now(); }
  std::chrono::steady_clock::time_point steady_now() const override {
    return std::chrono::steady_clock::now();
  }
  bool may_act() const override { return may_act_(); }
  void wake() override { wake_(); }

  std::unique_ptr<Task> start(Work work, bool wakes) override;
  void in_parallel(size_t count, const std::function<void(size_t)>& each) override;

  std::optional<Json> get(const kube::Resource& resource, const std::string& ns,
                          const std::string& name) override {
    return client_.get(resource, ns, name);
  }
  kube::Listing list(const kube::Resource& resource, const kube::Selection& selection) override {
    return client_.list(resource, selection);
  }
  Json create(const kube::Resource& resource, const std::string& ns, Json object) override {
    return client_.create_briefly(resource, ns, std::move(object));
  }
  void create_as_dry_run(const kube::Resource& resource, const std::string& ns, const Json& object) override {
    client_.create_as_dry_run(resource, ns, object);
  }
  Json replace_status(const kube::Resource& resource, const std::string& ns, const Json& object) override {
    return client_.replace_status(resource, ns, object);
  }
  void merge_patch(const kube::Resource& resource, const std::string& ns, const std::string& name,
                   const Json& patch) override {
    client_.merge_patch(resource, ns, name, patch);
  }
  void patch_status(const kube::Resource& resource, const std::string& ns, const std::string& name,
                    const Json& patch) override {
    client_.patch_status(resource, ns, name, patch);
  }
  void remove(const kube::Resource& resource, const std::string& ns, const std::string& name,
              const kube::DeleteOptions& options) override {
    client_.remove(resource, ns, name, options);
  }

  void direct(const rpc::JobIdentity& job, const AgentOrders& orders,
              std::optional<Seconds> halt_after) override;
  void forget(const std::string& job_uid) override { fleet_.forget(job_uid); }
  std::map<std::string, Contact> contacts(const std::string& job_uid) const override {
    return fleet_.contacts(job_uid);
  }
  bool take_news(const std::string& job_uid) override { return fleet_.take_news(job_uid); }

 private:
  kube::Client& client_;
  std::function<bool()> may_act_;
  std::function<void()> wake_;
  rpc::Fleet fleet_;
};

}  // namespace deepscale::op
