#pragma once

#include <future>

#include "operator/controller/environment.h"

namespace deepscale::op {

/// Asks the API server, by dry runs, whether it would admit a waiting job's pods. It does so on a thread of
/// its own, since an admission webhook may take long; the destructor waits for that.
class DryRun {
 public:
  explicit DryRun(Environment& env) : env_(env) {}

  /// Does nothing, and returns false, if it has asked in the last ten seconds or still awaits the answer.
  bool ask(const Job& job, const DryRunRequest& request, Time now);

  /// The reason of the latest refusal. Empty if the pods would be admitted, and before the first answer.
  /// A dry run that gets no verdict leaves it as it was.
  const std::string& refusal();

  /// For when real pods have been admitted: it drops the refusal, and any answer that is under way.
  void forget();

 private:
  Environment& env_;
  Time asked_;
  std::future<std::string> answer_;
  bool is_answer_wanted_ = false;
  std::string refusal_;
  std::unique_ptr<Task> task_;
};

}  // namespace deepscale::op
