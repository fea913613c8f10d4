#include "lib/rpc/dialer.h"

#include <sys/eventfd.h>

#include <list>
#include <system_error>

#include "lib/rpc/envelope.h"
#include "lib/rpc/http_limits.h"
#include "lib/rpc/pending_post.h"
#include "lib/rpc/signing.h"

namespace deepscale::rpc {

/// One call: a post for the challenge, unless the last one will do, and then the call itself.
class Dialer::PendingCall {
 public:
  explicit PendingCall(Call call)
      : call_(std::move(call)),
        is_reusing_(!call_.challenge.text.empty() &&
                    Clock::now() - call_.challenge.asked < ReplayGuard::kChallengeLife - kConnectTimeout),
        post_(is_reusing_ ? post_call() : post_for_challenge()) {}

  const PendingPost& post() const { return post_; }

  /// Returns whether it is over, and has said so.
  bool advance() {
    if (!post_.advance()) return false;
    const std::optional<HttpAnswer> answer = post_.answer();
    if (answer && !envelope_ && is_challenge(*answer)) {
      call_.challenge.text = answer->body;
      post_ = post_call();
    } else if (answer && answer->status != 200 && std::exchange(is_reusing_, false)) {
      post_ = post_for_challenge();
    } else {
      call_.on_end({answer && envelope_ ? open_answer(call_.job.key, *envelope_, answer->body) : std::nullopt,
                    error_in(answer), call_.challenge});
      return true;
    }
    return false;
  }

 private:
  CallError error_in(const std::optional<HttpAnswer>& answer) const {
    if (answer && envelope_) return answer->status == 403 ? CallError::kOtherKey : CallError::kNone;
    return post_.was_ended_by_peer() ? CallError::kNoAgent : CallError::kNone;
  }

  PendingPost post_for_challenge() {
    envelope_.reset();
    call_.challenge = {"", Clock::now()};
    return {call_.to.address, call_.to.port, "/challenge"};
  }

  PendingPost post_call() {
    envelope_ = {call_.job.uid, call_.to.pod_uid, call_.challenge.text, random_hex(16)};
    return {call_.to.address, call_.to.port, "/call", call_head(call_.job.key, *envelope_, *call_.request),
            call_.request};
  }

  Call call_;
  std::optional<Envelope> envelope_;  // none while it asks for a challenge
  bool is_reusing_;
  PendingPost post_;
};

struct Dialer::PendingCalls {
  Descriptor wakes{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::list<PendingCall> open;
};

Dialer::Dialer() : calls_(std::make_unique<PendingCalls>()) {
  if (!calls_->wakes) throw std::system_error(errno, std::generic_category(), "cannot wait for calls");
}

Dialer::~Dialer() = default;

void Dialer::start(Call call) { calls_->open.emplace_back(std::move(call)); }

void Dialer::advance(Clock::time_point until) {
  std::vector<pollfd> awaited = {{calls_->wakes.get(), POLLIN, 0}};
  for (const PendingCall& call : calls_->open) {
    awaited.push_back(call.post().awaited());
    until = std::min(until, call.post().deadline());
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
  poll(awaited.data(), awaited.size(), std::max(0, static_cast<int>(left.count())));

  if (eventfd_t wakes = 0; awaited.front().revents != 0) eventfd_read(calls_->wakes.get(), &wakes);
  const auto now = Clock::now();
  auto call = calls_->open.begin();
  for (size_t index = 1; index < awaited.size(); ++index) {
    const bool is_due = awaited[index].revents != 0 || now >= call->post().deadline();
    call = is_due && call->advance() ? calls_->open.erase(call) : std::next(call);
  }
}

void Dialer::wake() const { eventfd_write(calls_->wakes.get(), 1); }

}  // namespace deepscale::rpc
