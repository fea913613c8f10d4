#include "operator/metrics/metrics.h"

#include <prometheus/histogram.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <mutex>

#include "lib/base/text.h"
#include "lib/recovery/policy.h"

namespace deepscale::op {

using SampleLabels = std::vector<prometheus::ClientMetric::Label>;

struct ShownJob {
  SampleLabels labels;
  JobStatus status;

  SampleLabels with(const char* name, std::string_view value) const {
    SampleLabels more = labels;
    more.push_back({name, std::string(value)});
    return more;
  }
};

namespace {

using prometheus::MetricType;

// Each is shown from 0, or Prometheus would not see the first recovery as an increase.
constexpr std::array kShownCauses = {Cause::kRankFailed, Cause::kNodeLost, Cause::kEvicted, Cause::kHang,
                                     Cause::kBadNode,    Cause::kSlowNode, Cause::kResized};
constexpr std::array kShownPhases = {Phase::kPending,    Phase::kStarting,  Phase::kRunning,
                                     Phase::kRecovering, Phase::kSuspended, Phase::kSucceeded,
                                     Phase::kFailed};

/// The samples of one answer.
class Samples {
 public:
  void add(const std::string& name, const char* help, MetricType type, prometheus::ClientMetric sample) {
    families_.try_emplace(name, "deepscale_" + name, help, type)
        .first->second.metric.push_back(std::move(sample));
  }

  /// A counter if the name ends in _total, else a gauge.
  template <typename Number>
  void add(const std::string& name, const char* help, SampleLabels labels, Number number) {
    const auto value = static_cast<double>(number);
    add(name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge,
        {.label = std::move(labels), .counter = {value}, .gauge = {value}});
  }

  /// A status holds its fractions as text. Empty text gives no sample.
  void add_parsed(const std::string& name, const char* help, const SampleLabels& labels,
                  std::string_view text) {
    if (const auto value = parse_number<double>(text)) add(name, help, labels, *value);
  }

  std::string text() && {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) all.push_back(std::move(family));
    return prometheus::TextSerializer().Serialize(all);
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

void add_progress(Samples& samples, const ShownJob& job, const ProgressStatus& progress) {
  const SampleLabels& labels = job.labels;
  samples.add("job_step", "The latest step.", labels, progress.step);
  if (progress.steps > 0) samples.add("job_steps", "The step at which the job ends.", labels, progress.steps);
  if (progress.checkpoint_step > 0)
    samples.add("job_checkpoint_step", "The step of the latest checkpoint.", labels,
                progress.checkpoint_step);
  samples.add_parsed("job_loss", "The training loss at the latest step.", labels, progress.loss);
  if (progress.tokens_per_second == 0) return;
  samples.add("job_tokens_per_second", "The throughput, or 0 unless the job is running.", labels,
              job.status.phase == Phase::kRunning ? progress.tokens_per_second : 0);
}

void add_recoveries(Samples& samples, const ShownJob& job) {
  std::map<std::string, int64_t> counts = job.status.recovery_counts;
  for (const Cause cause : kShownCauses) counts.try_emplace(std::string(cause_name(cause)), 0);
  for (const auto& [cause, count] : counts)
    samples.add("job_recoveries_total", "Recoveries since the job was created.", job.with("cause", cause),
                count);
  if (job.status.recoveries.empty()) return;
  const Recovery& last = job.status.recoveries.back();
  if (last.seconds.empty()) return;
  samples.add_parsed("job_last_recovery_seconds", "How long the latest recovery took.", job.labels,
                     last.seconds);
  if (!last.lost_steps) return;
  samples.add("job_last_recovery_lost_steps", "The steps that the latest recovery made again.", job.labels,
              *last.lost_steps);
}

void add_job(Samples& samples, const ShownJob& job) {
  const JobStatus& status = job.status;
  const Phase current = status.phase == Phase::kNew ? Phase::kPending : status.phase;
  for (const Phase phase : kShownPhases) {
    samples.add("job_phase", "1 for the job's phase, 0 for the others.", job.with("phase", phase_name(phase)),
                phase == current);
  }
  samples.add("job_attempt", "How often the ranks have been started.", job.labels, status.attempt);
  samples.add("job_restarts", "The restarts that count against maxRestarts.", job.labels, status.restarts);
  samples.add("job_nodes", "The nodes that are training.", job.labels, status.nodes);
  samples.add_parsed("job_goodput_ratio", "The share of time that went into steps that were kept.",
                     job.labels, status.goodput);
  if (status.progress) add_progress(samples, job, *status.progress);
  add_recoveries(samples, job);
}

}  // namespace

struct Metrics::State {
  /// Replaced whole, so that a scrape holds the lock only to copy a pointer.
  struct Pass {
    std::vector<ShownJob> jobs;
    size_t nodes = 0;
    Time ended;
    int64_t node_wakeups = 0;
  };

  prometheus::Histogram pass_seconds{{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}};
  std::mutex mutex;
  std::shared_ptr<const Pass> pass;  // none on standby
};

Metrics::Metrics() : state_(std::make_unique<State>()) {}
Metrics::~Metrics() = default;

void Metrics::stand_by() {
  const std::scoped_lock lock(state_->mutex);
  state_->pass = nullptr;
}

void Metrics::note_pass(const std::vector<const Job*>& jobs, size_t nodes, Seconds duration, Time now,
                        int64_t node_wakeups) {
  State::Pass pass{.nodes = nodes, .ended = now};
  pass.node_wakeups = node_wakeups;
  for (const Job* job : jobs) {
    // One that is being deleted may share its name with its successor. The label `job` is Prometheus's own.
    if (!job->is_deleted)
      pass.jobs.push_back({{{"namespace", job->ns}, {"job_name", job->name}}, job->status});
  }
  state_->pass_seconds.Observe(duration.count());
  const std::scoped_lock lock(state_->mutex);
  state_->pass = std::make_shared<const State::Pass>(std::move(pass));
}

std::string Metrics::text() const {
  std::unique_lock lock(state_->mutex);
  const auto pass = state_->pass;
  lock.unlock();

  Samples samples;
  samples.add("operator_leader", "1 while this replica leads.", {}, pass != nullptr);
  samples.add("operator_pass_duration_seconds", "How long the passes over all jobs took.",
              MetricType::Histogram, state_->pass_seconds.Collect());
  if (pass) {
    samples.add("operator_last_pass_timestamp_seconds", "When the latest pass over all jobs ended.", {},
                pass->ended.time_since_epoch().count());
    samples.add("operator_nodes", "The nodes that the operator knows of.", {}, pass->nodes);
    samples.add("operator_node_wakeups_total", "How often a change to a Node has woken a job.", {},
                pass->node_wakeups);
    for (const ShownJob& job : pass->jobs) add_job(samples, job);
  }
  return std::move(samples).text();
}

}  // namespace deepscale::op
