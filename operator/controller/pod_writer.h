#pragma once

#include <exception>
#include <functional>
#include <mutex>

#include "operator/controller/environment.h"

namespace deepscale::op {

/// How far a decision's writes of pods got.
struct PodWrites {
  std::vector<PodDeletion> removed;
  std::vector<Pod> created;
  std::vector<RankLabel> ranked;
  bool met_existing_pod = false;
  std::optional<Refusal> refusal;  ///< What ended the creating.
  std::exception_ptr failure;      ///< What ended everything.
  std::string request_refusal;     ///< Of a request for a node, which holds up nothing else.
};

/// Returns nothing if an object of that name exists.
std::optional<Json> create_once(Environment& env, const kube::Resource& resource, const std::string& ns,
                                Json object);

Refusal refusal_for(const kube::ApiError& error, Time now);

/// Deletes, then creates, then labels the pods of one decision, on threads of its own. Each of the three is
/// over before the next begins; within one, several writes are under way at once, in no set order.
class PodWriter {
 public:
  /// It asks `may_act` before each write. The destructor waits only for the writes that are under way.
  PodWriter(Environment& env, Job job, std::string job_key, PodChanges changes);

  bool ends_within(std::chrono::milliseconds time) { return task_->ends_within(time); }
  /// Only once it has ended.
  PodWrites take_result() { return std::move(result_); }

 private:
  void write_all(const std::stop_token& stop);
  void remove(const PodDeletion& deletion);
  void create(Json wanted);
  void set_label(const RankLabel& label);
  /// Calls `write` with each index, until one throws, which this then does too.
  void write_each(size_t count, const std::stop_token& stop, const std::function<void(size_t)>& write);

  Environment& env_;
  const Job job_;
  const std::string job_key_;
  const PodChanges changes_;
  std::mutex mutex_;
  PodWrites result_;
  std::unique_ptr<Task> task_;  // last, so that it stops before the rest is destroyed
};

}  // namespace deepscale::op
