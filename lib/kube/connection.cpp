#include "lib/kube/connection.h"

#include <fcntl.h>
#include <httplib.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <utility>

#include "lib/base/text.h"
#include "lib/kube/tls.h"
#include "lib/kube/websocket.h"
#include "lib/storage/file.h"

namespace deepscale::kube {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxBodyBytes = size_t{512} << 20;

// OpenSSL writes without MSG_NOSIGNAL, and a library should not change how its process handles signals.
class SigpipeShield {
 public:
  SigpipeShield() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &previous_);
  }
  ~SigpipeShield() {
    const timespec no_wait{};
    sigtimedwait(&sigpipe_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  }
  SigpipeShield(const SigpipeShield&) = delete;
  SigpipeShield& operator=(const SigpipeShield&) = delete;

 private:
  sigset_t sigpipe_{};
  sigset_t previous_{};
};

// Lets another thread cut the socket. httplib's own stop() would wait for a stalled handshake to time out.
class SocketCutter {
 public:
  void follow(int socket) {
    const std::scoped_lock lock(mutex_);
    socket_ = Descriptor(fcntl(socket, F_DUPFD_CLOEXEC, 0));
  }
  void cut() {
    const std::scoped_lock lock(mutex_);
    shutdown(socket_.get(), SHUT_RDWR);
  }

 private:
  std::mutex mutex_;
  Descriptor socket_;
};

class StreamWire : public Wire {
 public:
  explicit StreamWire(httplib::Stream& stream) : stream_(stream) {}

  bool read(char* into, size_t size) override {
    for (ssize_t count = 0; size > 0; into += count, size -= count) {
      count = stream_.read(into, size);
      if (count <= 0) return false;
    }
    return true;
  }
  bool write(std::string_view bytes) override {
    for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
      count = stream_.write(bytes.data(), bytes.size());
      if (count < 0) return false;
    }
    return true;
  }
  int socket() const override { return stream_.socket(); }
  bool has_buffered() const override { return stream_.is_readable(); }

 private:
  httplib::Stream& stream_;
};

struct SendingRefused : std::exception {};

std::optional<std::chrono::seconds> parse_retry_after(const std::string& text) {
  const auto seconds = parse_number<uint32_t>(text);
  return seconds ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;
}

}  // namespace

class Connection::Implementation {
 public:
  Implementation(const Cluster& cluster, const Credential& credential, ClientOptions options)
      : server_(cluster.server), has_proxy_(cluster.proxy.has_value()), options_(std::move(options)) {
    if (server_.tls) {
      auto client = std::make_unique<httplib::SSLClient>(server_.host, server_.port);
      // OpenSSL verifies during the handshake instead, before the client's certificate is sent.
      client->enable_server_certificate_verification(false);
      tls_.emplace(static_cast<SSL_CTX*>(client->tls_context()), cluster, credential);
      client_ = std::move(client);
    } else {
      client_ = std::make_unique<httplib::ClientImpl>(server_.host, server_.port);
    }
    if (cluster.proxy) client_->set_proxy(cluster.proxy->host, cluster.proxy->port);
    client_->set_keep_alive(true);
    client_->set_tcp_nodelay(true);
    client_->set_path_encode(false);
    client_->set_connection_timeout(options_.connect_timeout);
    client_->set_write_timeout(options_.request_timeout);
    client_->set_socket_options([this](int socket) { cutter_.follow(socket); });
  }

  Response send(const Request& request, const std::string& token) {
    // httplib would send nothing, and then wait for the answer.
    if (std::ranges::any_of(token, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
      return failure("the token holds a line break or a control character");
    }
    const std::chrono::milliseconds timeout =
        request.stream ? request.stream->timeout : options_.request_timeout;
    client_->set_read_timeout(timeout);
    client_->set_max_timeout(request.upgrade ? std::chrono::milliseconds(0) : timeout);
    allow_one_sending(request.stop);

    Response response;
    httplib::Request outgoing = translate(request, token);
    const Clock::time_point deadline = outgoing.start_time_ + timeout;
    outgoing.response_handler = [&](const httplib::Response& head) {
      response.code = head.status;
      response.retry_after = parse_retry_after(head.get_header_value("Retry-After"));
      return true;
    };
    outgoing.content_receiver = [&](const char* data, size_t size, size_t, size_t) {
      if (request.stream && response.ok()) {
        request.stream->on_data({data, size});
      } else {
        response.body.append(data, size);
      }
      return response.body.size() <= kMaxBodyBytes && Clock::now() < deadline &&
             !request.stop.stop_requested();
    };

    httplib::Response incoming;
    const httplib::Error error = exchange(request, outgoing, incoming);
    if (error == httplib::Error::Success) {
      response.code = incoming.status;
      return response;
    }
    if (request.stop.stop_requested()) return failure("the call was cancelled");
    // httplib rounds its waits to whole milliseconds, and calls a timeout a failed read.
    if (Clock::now() + std::chrono::milliseconds(2) >= deadline) {
      return failure("timed out after " + std::to_string(timeout.count()) + " ms");
    }
    return failure(error);
  }

 private:
  httplib::Request translate(const Request& request, const std::string& token) const {
    httplib::Request outgoing;
    outgoing.method = request.method;
    outgoing.path = server_.path_prefix + request.target;
    outgoing.body = request.body;
    outgoing.headers = {{"Accept", request.upgrade ? "*/*" : request.accept},
                        {"User-Agent", options_.user_agent}};
    if (request.upgrade) {
      outgoing.headers.insert({{"Connection", "Upgrade"},
                               {"Upgrade", "websocket"},
                               {"Sec-WebSocket-Version", "13"},
                               {"Sec-WebSocket-Key", websocket_key()},
                               {"Sec-WebSocket-Protocol", request.upgrade->subprotocol}});
    }
    if (!request.body.empty()) outgoing.headers.emplace("Content-Type", request.content_type);
    if (const size_t last = token.find_last_not_of(' '); last != std::string::npos) {
      outgoing.headers.emplace("Authorization", "Bearer " + token.substr(0, last + 1));
    }
    outgoing.start_time_ = Clock::now();
    return outgoing;
  }

  // httplib's own WebSocket client takes neither a client certificate nor a proxy. open_stream leaves the
  // connection open, and shows the header writer its stream, which may have read past the answer's head.
  httplib::Error upgrade(const Request& request, const httplib::Request& outgoing,
                         httplib::Response& incoming) {
    // Unlike send, it does not give a proxy the whole URL.
    const std::string target = has_proxy_ && !server_.tls ? server_.text() + request.target : outgoing.path;
    auto answer = client_->open_stream(outgoing.method, target, {}, outgoing.headers);
    if (!answer.is_valid()) return answer.error;
    incoming = *answer.response;
    outgoing.response_handler(incoming);
    if (incoming.status == 101) {
      StreamWire wire(*head_stream_);
      request.upgrade->converse(wire);
      return httplib::Error::Success;
    }
    std::array<char, 4096> block{};
    while (const ssize_t size = answer.read(block.data(), block.size())) {
      if (size < 0) return httplib::Error::Read;
      if (!outgoing.content_receiver(block.data(), size, 0, 0)) return httplib::Error::Canceled;
    }
    return httplib::Error::Success;
  }

  // httplib sends a request again, even a write, if TLS closes just after the first copy went out. This is
  // also the last chance to notice a stop that came before there was a socket to cut.
  void allow_one_sending(const std::stop_token& stop) {
    client_->set_header_writer(
        [this, stop, sent = false](httplib::Stream& stream, httplib::Headers& headers) mutable {
          const bool opens_tunnel =
              !headers.find("Accept")->second.starts_with("application/json") && !headers.contains("Upgrade");
          if (stop.stop_requested() || (!opens_tunnel && std::exchange(sent, true))) throw SendingRefused();
          head_stream_ = &stream;
          std::string head;
          for (const auto& [name, value] : headers)
            head.append(name).append(": ").append(value).append("\r\n");
          return StreamWire(stream).write(head.append("\r\n")) ? std::ssize(head) : -1;
        });
  }

  httplib::Error exchange(const Request& request, httplib::Request& outgoing, httplib::Response& incoming) {
    const SigpipeShield shield;
    const std::stop_callback on_stop(request.stop, [this] { cutter_.cut(); });
    ERR_clear_error();
    httplib::Error error = httplib::Error::Success;
    try {
      if (request.upgrade) return upgrade(request, outgoing, incoming);
      client_->send(outgoing, incoming, error);
    } catch (const SendingRefused&) {
      return httplib::Error::Read;
    }
    return error;
  }

  Response failure(const std::string& cause) const { return {.body = server_.text() + ": " + cause}; }

  Response failure(httplib::Error error) const {
    if (tls_ && !tls_->refusal().empty()) return failure(tls_->refusal());
    if (error == httplib::Error::Canceled) return failure("the answer is larger than 512 MiB");
    if (error != httplib::Error::Read && error != httplib::Error::Write)
      return failure(httplib::to_string(error));
    Response response = failure("the connection broke before the answer was complete");
    response.connection_broke = true;
    return response;
  }

  Url server_;
  bool has_proxy_;
  ClientOptions options_;
  SocketCutter cutter_;
  std::optional<TlsPolicy> tls_;
  std::unique_ptr<httplib::ClientImpl> client_;
  httplib::Stream* head_stream_ = nullptr;  ///< where the last head was written; valid only in `upgrade`
};

Connection::Connection(const Cluster& cluster, const Credential& credential, const ClientOptions& options)
    : implementation_(std::make_unique<Implementation>(cluster, credential, options)) {}

Connection::~Connection() = default;

Response Connection::send(const Request& request, const std::string& token) {
  return implementation_->send(request, token);
}

}  // namespace deepscale::kube
