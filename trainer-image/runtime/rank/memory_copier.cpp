#include "trainer-image/runtime/rank/memory_copier.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {
namespace {

// A node that has just failed to reach its partner may be about to go, and the partner's older copy is then
// the only one.
constexpr int kPatienceForReplica = 3;
constexpr int64_t kStaleAfterSteps = 20;

double available_host_bytes() {
  constexpr std::string_view kLabel = "MemAvailable:";
  const std::string text = read_file("/proc/meminfo");
  return 1024 * std::stod(text.substr(text.find(kLabel) + kLabel.size()));
}

}  // namespace

MemoryCopier::MemoryCopier(MemoryCopy wanted, DistributedTrainer& trainer)
    : wanted_(wanted), trainer_(trainer), snapshot_(trainer.mesh().world->rank(), trainer.mesh().device()) {
  const std::optional<int> agent = parse_number<int>(variable(kCopiesVariable));
  if (!agent && wanted == MemoryCopy::kAlways)
    throw InputError("train.checkpoint.memory: the copy needs an agent. Start the job with deepscale run");
  if (!agent) decision_.emplace();
  if (!agent || wanted == MemoryCopy::kNever) return;
  fcntl(*agent, F_SETFD, FD_CLOEXEC);
  store_.emplace(Descriptor(*agent), trainer.mesh().world->place().attempt, trainer.mesh().everyone);
}

void MemoryCopier::start_from(int64_t step, bool is_from_memory) {
  is_from_memory_ = is_from_memory;
  whole_step_ = step;
  patience_ = is_from_memory ? kPatienceForReplica : 0;
  if (store_) store_->settle(step);
}

void MemoryCopier::decide(int64_t step) {
  const RankEnvironment& place = trainer_.mesh().world->place();
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto share = static_cast<double>(stored_bytes(trainer_.optimizer().pieces_to_store()));
  // The copy that it started from is about to make room.
  const double held = is_from_memory_ ? 2 * share * place.ranks_on_machine() : 0;
  std::vector<RankMemory> ranks;
  for (const std::vector<double>& rank : trainer_.mesh().everyone.all_gather_values(std::vector{
           share, 1024.0 * usage.ru_maxrss, parse_number<double>(variable(kMemoryVariable)).value_or(0),
           available_host_bytes() + held})) {
    ranks.push_back({rank[0], rank[1], rank[2], rank[3]});
  }
  decision_ = decide_memory_copy(wanted_, ranks, place.local_world_size, place.is_on_one_machine());
  if (store_ && !decision_->is_on) store_->settle(step);
}

void MemoryCopier::hear(double lowest_note) {
  const auto worst = static_cast<State>(lowest_note);
  if (pending_step_ == 0 || worst == State::kBusy) return;
  const int64_t step = std::exchange(pending_step_, 0);
  if (worst == State::kFailed) return turn_off();
  if (worst != State::kMissed) take_as_whole(step, worst == State::kReplicated);
}

void MemoryCopier::turn_off() {
  std::string problem;
  try {
    copying_.get();
  } catch (const c10::Error& error) {
    problem = error.msg();
  } catch (const std::exception& error) {
    problem = error.what();
  }
  problem = trainer_.mesh().everyone.first_text(shorten(problem, 300));
  if (wanted_ == MemoryCopy::kAlways) throw PeerLost("the copy in memory failed: " + problem);
  decision_ = {false, "a copy has failed: " + problem};
}

void MemoryCopier::take_as_whole(int64_t step, bool is_replicated) {
  whole_step_ = step;
  is_replicated_ = is_replicated;
  if (is_replicated || patience_ == 0) settled_step_ = step;
  patience_ = is_replicated ? kPatienceForReplica : std::max(0, patience_ - 1);
}

MemoryCopyReport MemoryCopier::progress() const {
  if (!is_on()) return {.reason = decision_.value_or(CopyDecision()).reason};
  const RankEnvironment& place = trainer_.mesh().world->place();
  const bool is_stale = latest_step_ - whole_step_ > kStaleAfterSteps;
  const std::string caveat =
      is_stale ? formatted(". It is more than {} steps behind, so an agent or the network is slow",
                           kStaleAfterSteps)
      : is_replicated_ || settled_step_ == 0 || patience_ > 0 ? ""
      : place.world_size == place.local_world_size
          ? ". Without a spare node to send it to, it does not outlast the node"
          : ". Some agent cannot reach its partner, so it does not outlast that node";
  return {true, settled_step_ > 0, is_replicated_ && !is_stale, decision_.value().reason + caveat};
}

void MemoryCopier::before_update() {
  const std::scoped_lock lock(reading_);
  has_state_moved_ = true;
}

void MemoryCopier::after_update(int64_t step, const std::function<Manifest(Snapshot&)>& begin) {
  if (!decision_) decide(step);
  latest_step_ = step;
  if (!is_on() || pending_step_ != 0) return;
  pending_step_ = step;
  has_state_moved_ = false;
  state_ = State::kBusy;
  copying_ =
      std::async(std::launch::async, [this, settled = settled_step_, manifest = begin(snapshot_)]() mutable {
        try {
          state_ = copy(std::move(manifest), settled);
        } catch (...) {
          state_ = State::kFailed;
          throw;
        }
      });
}

MemoryCopier::State MemoryCopier::copy(Manifest manifest, int64_t settled_step) {
  MemoryStore& store = store_.value();
  if (settled_step > 0) store.settle(settled_step);
  snapshot_.allocate_in(store);
  {
    const std::scoped_lock lock(reading_);
    if (has_state_moved_) return State::kMissed;
    snapshot_.fill();
  }
  snapshot_.seal(manifest);
  store.commit(std::move(manifest));
  return store.is_replicated() ? State::kReplicated : State::kOnlyHere;
}

void MemoryCopier::finish(int64_t step, const std::function<Manifest(Snapshot&)>& begin) {
  while (is_on() && whole_step_ != step) {
    after_update(step, begin);
    copying_.wait();
    hear(trainer_.mesh().everyone.min(note()));
  }
}

}  // namespace deepscale
