#include "link/channel.h"

#include <array>
#include <charconv>

#include "core/text.h"
#include "link/signing.h"

namespace deepscale::link {
namespace {

// A message is lines: its signature, and then all that is signed. The JSON comes last and is parsed only
// once the signature holds. The kind keeps an answer from passing for a call.
constexpr std::string_view kCall = "call v1";
constexpr std::string_view kAnswer = "answer v1";

std::string seal(const std::string& key, const std::vector<std::string>& lines) {
  const std::string signed_text = join(lines, "\n");
  return sign(key, signed_text) + "\n" + signed_text;
}

template <size_t kCount>
std::array<std::string, kCount> split_lines(std::string_view text) {
  std::array<std::string, kCount> lines;
  for (std::string& line : lines) {
    line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

bool is_sealed(const std::string& key, std::string_view message) {
  const size_t end = message.find('\n');
  return end != std::string_view::npos && is_signed(key, message.substr(end + 1), message.substr(0, end));
}

/// Only the parser is safe at any depth, and the holder of a job's key is not trusted with the operator.
Json parse_shallow(const std::string& text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) { return depth < 16; }, false);
}

int64_t milliseconds(ReplayGuard::Clock::time_point time) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

}  // namespace

std::string seal_call(const JobIdentity& job, const std::string& pod_uid, const std::string& challenge,
                      const std::string& nonce, const Json& request) {
  return seal(job.key, {std::string(kCall), job.uid, pod_uid, challenge, nonce, to_text(request)});
}

std::optional<Json> call(const Endpoint& to, const JobIdentity& job, const Json& request) {
  const auto challenge = http_post(to.address, to.port, "/challenge", "");
  // Whoever has that address now wrote the challenge, and must not get lines of its own signed.
  if (!challenge || challenge->status != 200 || challenge->body.find('\n') != std::string::npos)
    return std::nullopt;
  const std::string nonce = random_hex(16);
  const auto answer =
      http_post(to.address, to.port, "/call", seal_call(job, to.pod_uid, challenge->body, nonce, request));
  if (!answer || !is_sealed(job.key, answer->body)) return std::nullopt;
  const auto [signature, kind, pod_uid, answered_nonce, payload] = split_lines<5>(answer->body);
  if (kind != kAnswer || pod_uid != to.pod_uid || answered_nonce != nonce) return std::nullopt;
  return parse_shallow(payload);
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
  const auto [signature, kind, job_uid, pod_uid, challenge, nonce, payload] = split_lines<7>(body);
  const std::optional<std::string> key = key_of_(job_uid);
  if (!key || !is_sealed(*key, body) || kind != kCall || pod_uid != pod_uid_ ||
      !guard_.admit(challenge, nonce, ReplayGuard::Clock::now())) {
    return {403, "not a fresh call to this pod, signed with its job's key"};
  }
  return {200, seal(*key, {std::string(kAnswer), pod_uid_, nonce,
                           to_text(handler_(job_uid, parse_shallow(payload)))})};
}

}  // namespace deepscale::link
