#include "lib/kube/transport.h"

#include <utility>

#include "lib/base/error.h"
#include "lib/kube/api_error.h"
#include "lib/kube/retry.h"

namespace deepscale::kube {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxIdleConnections = 16;
// Load balancers forget idle connections without a word, some after a minute.
constexpr auto kMaxIdleTime = std::chrono::seconds(30);

}  // namespace

Transport::Transport(Config config, ClientOptions options)
    : config_(std::move(config)), options_(std::move(options)), credentials_(config_, options_) {
  // Made now, so that a faulty certificate is reported at start-up.
  idle_.push_back({std::make_unique<Connection>(config_.cluster, config_.credential, options_),
                   config_.credential.certificate_pem, Clock::now()});
}

std::string Transport::call(const Request& request) {
  std::chrono::milliseconds wait_left = options_.max_retry_wait;
  for (int retries = 0; !request.stop.stop_requested(); ++retries) {
    const Credential credential = credentials_.current(request.stop);
    Response response = send_once(request, credential);
    if (response.code == 401) {
      const Credential renewed = credentials_.after_rejection(credential, request.stop);
      if (renewed != credential) response = send_once(request, renewed);
    }
    if (response.ok()) return std::move(response.body);
    const auto delay = retry_delay(request, response, retries, wait_left);
    if (!delay && response.code == 0) throw ApiError(0, "", response.body);
    if (!delay) throw ApiError::from_answer(response.code, response.body);
    pause(*delay, request.stop);
    wait_left -= *delay;
  }
  throw ApiError(0, "", "the call was cancelled");
}

Response Transport::send_once(const Request& request, const Credential& credential) {
  auto connection = request.lasts() ? new_connection(credential) : take_connection(credential);
  Response response = connection->send(request, credential.token);
  const std::scoped_lock lock(mutex_);
  if (response.code == 0) {
    idle_.clear();  // what ended this connection has probably ended the others
  } else if (!request.lasts() && idle_.size() < kMaxIdleConnections) {
    idle_.push_back({std::move(connection), credential.certificate_pem, Clock::now()});
  }
  return response;
}

std::unique_ptr<Connection> Transport::new_connection(const Credential& credential) const {
  try {
    return std::make_unique<Connection>(config_.cluster, credential, options_);
  } catch (const InputError& error) {  // the constructor has checked everything but a plug-in's answer
    throw ApiError(0, "", std::string("the credential plug-in's ") + error.what());
  }
}

std::unique_ptr<Connection> Transport::take_connection(const Credential& credential) {
  std::unique_lock lock(mutex_);
  std::erase_if(idle_, [&](const IdleConnection& each) {
    return each.certificate_pem != credential.certificate_pem || Clock::now() - each.since > kMaxIdleTime;
  });
  if (idle_.empty()) {
    lock.unlock();
    return new_connection(credential);
  }
  std::unique_ptr<Connection> connection = std::move(idle_.back().connection);
  idle_.pop_back();
  return connection;
}

}  // namespace deepscale::kube
