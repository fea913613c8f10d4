#include "lib/rpc/channel.h"

#include <charconv>

#include "lib/rpc/envelope.h"
#include "lib/rpc/signing.h"

namespace deepscale::rpc {
namespace {

int64_t milliseconds(ReplayGuard::Clock::time_point time) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

}  // namespace

std::string seal_call(const JobIdentity& job, const std::string& pod_uid, const std::string& challenge,
                      const std::string& nonce, const Json& request) {
  const std::string payload = to_text(request);
  return call_head(job.key, {job.uid, pod_uid, challenge, nonce}, payload) + payload;
}

std::optional<Json> call(const Endpoint& to, const JobIdentity& job, const Json& request) {
  const auto challenge = http_post(to.address, to.port, "/challenge", "");
  if (!challenge || !is_challenge(*challenge)) return std::nullopt;
  const Envelope envelope{job.uid, to.pod_uid, challenge->body, random_hex(16)};
  const auto answer = http_post(to.address, to.port, "/call",
                                seal_call(job, to.pod_uid, envelope.challenge, envelope.nonce, request));
  return answer ? open_answer(job.key, envelope, answer->body) : std::nullopt;
}

ReplayGuard::ReplayGuard() : instance_(random_hex(16)) {}

std::string ReplayGuard::challenge(Clock::time_point now) const {
  return instance_ + std::to_string(milliseconds(now));
}

bool ReplayGuard::admit(const std::string& challenge, const std::string& nonce, Clock::time_point now) {
  if (!challenge.starts_with(instance_) || nonce.size() > 64) return false;
  int64_t issued = 0;
  std::from_chars(challenge.data() + instance_.size(), challenge.data() + challenge.size(), issued);
  if (issued > milliseconds(now) || issued < milliseconds(now - kChallengeLife)) return false;

  const std::scoped_lock lock(mutex_);
  for (; !by_age_.empty() && by_age_.front().first < now - 2 * kChallengeLife; by_age_.pop_front()) {
    nonces_.erase(by_age_.front().second);
  }
  if (!nonces_.insert(nonce).second) return false;
  by_age_.emplace_back(now, nonce);
  return true;
}

Listener::Listener(const Endpoint& self, KeyOf key_of, Handler handler)
    : pod_uid_(self.pod_uid),
      key_of_(std::move(key_of)),
      handler_(std::move(handler)),
      server_(self.address, self.port, [this](const std::string& path, const std::string& body) {
        if (path == "/challenge") return HttpAnswer{200, guard_.challenge(ReplayGuard::Clock::now())};
        return path == "/call" ? answer(body) : HttpAnswer{404, "no such path"};
      }) {}

HttpAnswer Listener::answer(const std::string& body) {
  const std::optional<OpenedCall> opened = open_call(body, key_of_);
  if (!opened || opened->envelope.pod_uid != pod_uid_ ||
      !guard_.admit(opened->envelope.challenge, opened->envelope.nonce, ReplayGuard::Clock::now())) {
    return {403, "not a fresh call to this pod, signed with its job's key"};
  }
  return {200, seal_answer(*opened, handler_(opened->envelope.job_uid, opened->request))};
}

}  // namespace deepscale::rpc
