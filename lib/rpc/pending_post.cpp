#include "lib/rpc/pending_post.h"

#include <sys/socket.h>

#include <array>
#include <charconv>

#include "lib/rpc/connect.h"
#include "lib/rpc/http_limits.h"

namespace deepscale::rpc {
namespace {

iovec part_from(const std::string& text, size_t offset) {
  offset = std::min(offset, text.size());
  return {const_cast<char*>(text.data()) + offset, text.size() - offset};
}

}  // namespace

PendingPost::PendingPost(const std::string& address, int port, const std::string& path,
                         const std::string& head, std::shared_ptr<const std::string> rest)
    : rest_(std::move(rest)) {
  Connecting connecting = begin_to_connect(address, port);
  socket_ = std::move(connecting.socket);
  error_ = connecting.error;
  const bool is_ipv6 = address.find(':') != std::string::npos;
  head_ = "POST " + path + " HTTP/1.1\r\nHost: " + (is_ipv6 ? "[" + address + "]" : address) +
          "\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: " +
          std::to_string(head.size() + (rest_ ? rest_->size() : 0)) + "\r\n\r\n" + head;
  deadline_ = socket_ ? Clock::now() + kConnectTimeout : Clock::now();
}

pollfd PendingPost::awaited() const {
  return {socket_.get(), static_cast<short>(is_sending() ? POLLOUT : POLLIN), 0};
}

bool PendingPost::advance() {
  if (!socket_) return true;
  // The socket is asked before the clock, so that a delay on this side is not taken for silence.
  const auto now = Clock::now();
  return !(is_sending() ? send_more() : receive_more()) || now >= deadline_;
}

bool PendingPost::send_more() {
  std::array<iovec, 2> parts = {part_from(head_, sent_)};
  if (rest_) parts[1] = part_from(*rest_, sent_ - std::min(sent_, head_.size()));
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
  if (count < 0) return (error_ = errno) == EAGAIN;
  if (sent_ == 0) deadline_ = Clock::now() + kTransferTimeout;
  sent_ += count;
  return true;
}

bool PendingPost::receive_more() {
  std::array<char, 4096> buffer{};
  while (received_.size() <= kLargestAnswer) {
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count < 0) return (error_ = errno) == EAGAIN;
    is_whole_ = count == 0;
    if (is_whole_) break;
    received_.append(buffer.data(), count);
  }
  return false;
}

std::optional<HttpAnswer> PendingPost::answer() const {
  constexpr std::string_view kEndOfHead = "\r\n\r\n";
  const size_t end = received_.find(kEndOfHead);
  const size_t code = received_.find(' ');
  if (!is_whole_ || end == std::string::npos || code > end) return std::nullopt;
  HttpAnswer result{0, received_.substr(end + kEndOfHead.size())};
  std::from_chars(&received_[code + 1], &received_[end], result.status);
  return result;
}

}  // namespace deepscale::rpc
