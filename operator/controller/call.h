#pragma once

#include <future>

#include "operator/controller/environment.h"

namespace deepscale::op {

/// Of something that must exist before a job's pods do.
struct Preparation {
  bool is_under_way = false;
  bool is_fresh = false;  ///< As of a Call.
  std::optional<Refusal> refusal;
};

/// Work on a thread of its own, and what its owner's thread is to do with the result.
class Call {
 public:
  /// `work` must own all that it uses, other than `env`. Its end asks for another pass.
  template <typename Work, typename Then>
  Call(Environment& env, Work work, Then then) : began_(env.steady_now()) {
    const auto shared = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    conclude_ = [result = std::make_shared<decltype(shared->get_future())>(shared->get_future()),
                 then = std::move(then)]() mutable {
      if constexpr (std::is_void_v<decltype(work())>) {
        result->get();
        then();
      } else {
        then(result->get());
      }
    };
    task_ = env.start([shared](const std::stop_token&) { (*shared)(); }, true);
  }

  bool ends_within(std::chrono::milliseconds time) { return task_->ends_within(time); }
  /// Once it has ended: calls `then`, or throws what the work did.
  void conclude() const { conclude_(); }

  /// Others may wait for a call that is, but not for a slow one.
  bool is_fresh(const Environment& env) const { return env.steady_now() - began_ < std::chrono::seconds(1); }

 private:
  std::chrono::steady_clock::time_point began_;
  std::function<void()> conclude_;
  std::unique_ptr<Task> task_;
};

}  // namespace deepscale::op
