#include "trainer-image/agent/record/curves.h"

#include "lib/base/json.h"

namespace deepscale::agent {
namespace {

// Each try begins a new event file.
constexpr std::chrono::minutes kBetweenTriesToCopy{1};

}  // namespace

bool Curves::hold_claim() const {
  // The program may be removing its output folder, and would fail if files appeared there.
  if (standing_ == Standing::kInCharge && !fs::exists(output_.bookkeeping())) return true;
  const fs::path path = output_.bookkeeping() / "curves";
  const Json holder = fs::exists(path) ? Json::parse(read_file(path), nullptr, false) : Json();
  const bool is_this_job = text_at(holder, "run") == run_;
  if (is_this_job && integer_at(holder, "attempt") >= attempt_)
    return integer_at(holder, "attempt") == attempt_;
  if (!is_this_job && holder.is_object() && standing_ == Standing::kInCharge) return false;
  // This also takes the claim back from an earlier attempt whose write came late.
  fs::create_directories(output_.bookkeeping());
  replace_file(path, to_text({{"run", run_}, {"attempt", attempt_}}));
  return true;
}

bool Curves::update() {
  const auto now = std::chrono::steady_clock::now();
  if (standing_ == Standing::kSuperseded || (failed_at_ && now - *failed_at_ < kBetweenTriesToCopy))
    return false;
  try {
    if (!fs::exists(output_.metrics())) return false;
    standing_ = hold_claim() ? Standing::kInCharge : Standing::kSuperseded;
    if (standing_ == Standing::kSuperseded) return false;
    if (!tensorboard_) tensorboard_.emplace(output_);
    const bool has_more = tensorboard_->copy();
    failed_at_.reset();
    return has_more;
  } catch (const fs::filesystem_error& error) {
    if (!failed_at_) notes_->add("cannot write TensorBoard's files: " + describe(error));
    failed_at_ = now;
    tensorboard_.reset();
    return false;
  }
}

}  // namespace deepscale::agent
