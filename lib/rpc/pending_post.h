#pragma once

#include <poll.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "lib/rpc/http.h"
#include "lib/storage/file.h"

namespace deepscale::rpc {

/// An http_post to an IP address that never blocks, which httplib has no way to make. It takes the answer to
/// end with the connection, as HttpServer's do.
class PendingPost {
 public:
  using Clock = std::chrono::steady_clock;

  /// The body is `head` and then `rest`, if there is one, which many posts may share.
  PendingPost(const std::string& address, int port, const std::string& path, const std::string& head = "",
              std::shared_ptr<const std::string> rest = nullptr);

  /// Call `advance` when either has come.
  pollfd awaited() const;
  Clock::time_point deadline() const { return deadline_; }

  /// Sends or receives what it can. Returns whether the post is over.
  bool advance();

  /// Once it is over: nothing, if no whole answer came in time.
  std::optional<HttpAnswer> answer() const;
  /// Once it is over: whether the other side refused, reset or closed the connection, rather than being
  /// silent.
  bool was_ended_by_peer() const { return is_whole_ || error_ == ECONNREFUSED || error_ == ECONNRESET; }

 private:
  bool is_sending() const { return sent_ < head_.size() + (rest_ ? rest_->size() : 0); }
  /// Both return false if the connection has ended.
  bool send_more();
  bool receive_more();

  Descriptor socket_;
  std::string head_;
  std::shared_ptr<const std::string> rest_;
  size_t sent_ = 0;
  std::string received_;
  bool is_whole_ = false;
  int error_ = 0;
  Clock::time_point deadline_;
};

}  // namespace deepscale::rpc
