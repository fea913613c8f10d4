#include "trainer-image/runtime/rank/step_log.h"

#include <iostream>

#include "lib/base/clock.h"
#include "lib/base/format.h"

namespace deepscale {
namespace {

constexpr Seconds kBetweenLogLines{5};

double unix_seconds() { return Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace

StepLog::StepLog(DurableStore& store, int attempt, int64_t steps, std::string source, const Json& unsynced)
    : store_(store),
      attempt_(attempt),
      steps_(steps),
      file_(store.open_metrics(unsynced)),
      resumption_{std::move(source)} {
  for (const MetricsLine& last : last_lines(file_.earlier(), 1)) {
    resumption_.last_step = last.step;
    resumption_.last_time = last.number("time").value_or(0);
  }
}

void StepLog::record(StepMetrics metrics) {
  store_.check_current();
  metrics.attempt = attempt_;
  metrics.time = has_recorded_ ? unix_seconds() : resumption().first_time;
  if (!std::exchange(has_recorded_, true) && resumption_.last_step > 0) metrics.source = resumption_.source;
  file_.append(metrics);
  if (metrics.step != steps_ && !metrics.validation_loss &&
      metrics.time - printed_at_ < kBetweenLogLines.count())
    return;
  std::cout << formatted("step {}{}  loss {:.4f}  {:.0f} tokens/s{}\n", metrics.step,
                         steps_ > 0 ? formatted("/{}", steps_) : "", metrics.loss, metrics.tokens_per_second,
                         metrics.validation_loss
                             ? formatted("  validation loss {:.4f}", *metrics.validation_loss)
                             : "")
            << std::flush;
  printed_at_ = metrics.time;
}

std::vector<double> StepLog::recent_norms(int64_t step, size_t count) const {
  const size_t lost = std::max<int64_t>(0, resumption_.last_step - step);
  std::vector<double> norms;
  for (const MetricsLine& line : last_lines(file_.earlier(), lost + count)) {
    if (line.step <= step) norms.insert(norms.begin(), line.number("gradNorm").value_or(0));
  }
  return norms;
}

const Resumption& StepLog::resumption() {
  if (resumption_.first_time == 0) resumption_.first_time = unix_seconds();
  return resumption_;
}

}  // namespace deepscale
