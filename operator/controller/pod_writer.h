#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "lib/kube/client.h"
#include "operator/policy/decision.h"

namespace deepscale::op {

/// How far a decision's writes of pods got.
struct PodWrites {
  std::vector<PodDeletion> removed;
  std::vector<Pod> created;
  std::vector<RankLabel> ranked;
  bool met_existing_pod = false;
  std::optional<Refusal> refusal;  ///< What ended the creating.
  std::exception_ptr failure;      ///< What ended everything.
};

/// Returns nothing if an object of that name exists.
std::optional<Json> create_once(kube::Client& client, const kube::Resource& resource, const std::string& ns,
                                const Json& object);

Refusal refusal_for(const kube::ApiError& error, Time now);

/// Deletes, then creates, then labels the pods of one decision, on threads of its own. Each of the three is
/// over before the next begins; within one, several writes are under way at once, in no set order.
class PodWriter {
 public:
  /// `may_act` is asked before each write, and `on_end` is called after the last, from those threads.
  PodWriter(kube::Client& client, Job job, std::string job_key, PodChanges changes,
            std::function<bool()> may_act, std::function<void()> on_end);

  bool ends_within(std::chrono::milliseconds time);
  /// Waits for the end. The destructor waits only for the writes that are under way.
  PodWrites take_result();

 private:
  void write_all(const std::stop_token& stop);
  void remove(const PodDeletion& deletion);
  void create(const NewPod& wanted);
  void set_label(const RankLabel& label);
  /// Calls `write` with each index, until one throws, which this then does too.
  void write_each(size_t count, const std::stop_token& stop, const std::function<void(size_t)>& write);

  kube::Client& client_;
  const Job job_;
  const std::string job_key_;
  const PodChanges changes_;
  const std::function<bool()> may_act_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  PodWrites result_;
  std::jthread thread_;  // last, so that it stops before the rest is destroyed
};

}  // namespace deepscale::op
