#include "lib/kube/lease.h"

#include "lib/base/format.h"

namespace deepscale::kube {
namespace {

const Resource kLeases{"coordination.k8s.io/v1", "leases"};

std::chrono::milliseconds share_of(std::chrono::milliseconds duration, int percent) {
  return duration * percent / 100;
}

/// The API server insists on six digits after the second.
std::string micro_time_now() {
  const auto now = std::chrono::system_clock::now();
  const auto whole = std::chrono::floor<std::chrono::seconds>(now);
  return formatted("{}.{:06}Z", format_time(whole).substr(0, 19),
                   (now - whole) / std::chrono::microseconds(1));
}

}  // namespace

Lease::Lease(Config config, Options options)
    : options_(std::move(options)),
      client_(std::move(config), {.user_agent = "deepscale-lease",
                                  .connect_timeout = share_of(options_.duration, 30),
                                  .request_timeout = share_of(options_.duration, 30),
                                  .max_retry_wait = share_of(options_.duration, 10)}),
      thread_([this](const std::stop_token& stop) { compete(stop); }) {}

int64_t Lease::term() const {
  const std::scoped_lock lock(mutex_);
  return Clock::now() < held_until_ ? term_ : 0;
}

bool Lease::is_known() const {
  const std::scoped_lock lock(mutex_);
  return is_known_;
}

void Lease::compete(const std::stop_token& stop) {
  const auto attempt = [&](const std::function<void()>& call) {
    try {
      call();
    } catch (const std::exception& error) {
      const auto* refused = dynamic_cast<const ApiError*>(&error);
      const bool lost_a_race = refused != nullptr && refused->code() == 409;
      if (!lost_a_race && options_.on_error) options_.on_error(error.what());
    }
  };
  for (int64_t announced = 0; !stop.stop_requested();) {
    attempt([&] { try_to_hold(); });
    const int64_t current = term();
    if (std::exchange(announced, current) != current && options_.on_change) options_.on_change();
    std::unique_lock lock(mutex_);
    stopped_.wait_for(lock, stop, share_of(options_.duration, current == 0 ? 5 : 20), [] { return false; });
  }
  if (term() != 0) attempt([&] { write(seen_, ""); });
}

void Lease::try_to_hold() {
  const auto began = Clock::now();
  const std::optional<Json> found = client_.get(kLeases, options_.ns, options_.name);
  if (found && at_path(*found, "spec") != at_path(seen_, "spec")) seen_since_ = Clock::now();
  if (found) seen_ = *found;
  {
    const std::scoped_lock lock(mutex_);
    is_known_ = true;
  }
  // A lease that somebody deleted still binds us for its duration, since its holder may not know yet.
  const std::string holder = text_at(seen_, "spec.holderIdentity");
  const bool has_run_out =
      Clock::now() - seen_since_ > Seconds(integer_at(seen_, "spec.leaseDurationSeconds"));
  if (!holder.empty() && holder != options_.holder && !has_run_out) return;

  write(found.value_or(Json{{"metadata", {{"name", options_.name}}}}), options_.holder);
  const std::scoped_lock lock(mutex_);
  if (Clock::now() >= held_until_) ++term_;
  held_until_ = began + share_of(options_.duration, 70);
}

void Lease::write(Json lease, const std::string& holder) {
  Json& spec = lease["spec"];
  if (text_at(spec, "holderIdentity") != holder) spec["acquireTime"] = micro_time_now();
  spec["holderIdentity"] = holder;
  spec["leaseDurationSeconds"] = options_.duration.count();
  spec["renewTime"] = micro_time_now();
  const bool exists = lease["metadata"].contains("resourceVersion");
  seen_ = exists ? client_.replace(kLeases, options_.ns, lease) : client_.create(kLeases, options_.ns, lease);
}

}  // namespace deepscale::kube
