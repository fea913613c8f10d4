#include "trainer-image/runtime/comm/store_server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <map>

#include "lib/base/text.h"

namespace deepscale {
namespace {

// Past this and the number of ranks, the oldest connection that has proved nothing is closed, so that
// strangers cannot use up rank 0's descriptors. A rank that loses its turn so tries again.
constexpr size_t kMostUnproved = 256;

class StoreService {
 public:
  StoreService(const MeetingPoint& point, int ranks)
      : key_(point.key), most_unproved_(kMostUnproved + ranks), listener_(listen_on(point)) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, limit.rlim_cur + ranks);
    setrlimit(RLIMIT_NOFILE, &limit);
    watch(listener_, kListener);
    watch(stopper_, kStopper);
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { eventfd_write(stopper_.get(), 1); });
    std::array<epoll_event, 256> events{};
    while (!stop.stop_requested()) {
      const int count = epoll_wait(poller_.get(), events.data(), events.size(), -1);
      for (int i = 0; i < count; ++i) {
        const uint64_t id = events[i].data.u64;
        if (id == kListener) accept_one();
        if (clients_.contains(id) && !read_from(id)) drop(id);
      }
    }
  }

 private:
  enum : uint64_t { kListener, kStopper, kFirstClient };

  struct Client {
    Descriptor socket;
    std::string received;
  };

  void watch(const Descriptor& source, uint64_t id) const {
    epoll_event event{.events = EPOLLIN, .data = {.u64 = id}};
    epoll_ctl(poller_.get(), EPOLL_CTL_ADD, source.get(), &event);
  }

  void drop(uint64_t id) {
    epoll_ctl(poller_.get(), EPOLL_CTL_DEL, clients_.at(id).socket.get(), nullptr);
    clients_.erase(id);
    challenges_.erase(id);
  }

  void accept_one() {
    if (challenges_.size() >= most_unproved_) drop(challenges_.begin()->first);
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket) return;
    const uint64_t id = next_id_++;
    send_all(socket, challenges_[id] = new_challenge());
    watch(socket, id);
    clients_[id].socket = std::move(socket);
  }

  /// Returns whether to keep the connection.
  bool read_from(uint64_t id) {
    Client& client = clients_.at(id);
    std::array<char, 4096> buffer{};
    const ssize_t count = recv(client.socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    client.received.append(buffer.data(), count);
    if (challenges_.contains(id)) return client.received.size() < kChallengeSize + kProofSize || admit(id);
    try {
      while (const auto request = take_frame(client.received)) serve(id, *request);
      return true;
    } catch (const Json::exception&) {
      return false;
    }
  }

  bool admit(uint64_t id) {
    Client& client = clients_.at(id);
    const std::string answer = std::exchange(client.received, {});
    const std::string both = challenges_.extract(id).mapped() + answer.substr(0, kChallengeSize);
    // Each challenge has one try, so the time that this takes tells nothing.
    const bool holds_key = answer.substr(kChallengeSize) == proof_of(Side::kClient, key_, both);
    send_all(client.socket, holds_key ? proof_of(Side::kServer, key_, both) : std::string(kProofSize, '-'));
    return holds_key;
  }

  void answer(uint64_t id, const Json& value) const {
    if (const auto client = clients_.find(id); client != clients_.end())
      send_all(client->second.socket, framed(value));
  }

  void set(const std::string& key, const Json& value) {
    values_[key] = value;
    for (auto waiter = waiting_.extract(key); waiter; waiter = waiting_.extract(key))
      answer(waiter.mapped(), value);
  }

  void serve(uint64_t id, const Json& request) {
    const std::string verb = request.at(0);
    const std::string key = request.at(1);
    const bool exists = values_.contains(key);
    const Json value = exists ? values_.at(key) : Json::binary({});
    if (verb == "get" && !exists) {
      waiting_.emplace(key, id);
    } else if (verb == "get") {
      answer(id, value);
    } else if (verb == "set") {
      set(key, request.at(2));
      answer(id, nullptr);
    } else if (verb == "compareSet") {
      if (value == request.at(2)) set(key, request.at(3));
      answer(id, values_.contains(key) ? values_.at(key) : request.at(2));
    } else if (verb == "add") {
      const std::string before(value.get_binary().begin(), value.get_binary().end());
      const int64_t sum = parse_number<int64_t>(before).value_or(0) + request.at(2).get<int64_t>();
      const std::string digits = std::to_string(sum);
      set(key, Json::binary({digits.begin(), digits.end()}));
      answer(id, sum);
    } else if (verb == "getNumKeys") {
      answer(id, values_.size());
    } else {
      if (verb == "deleteKey") values_.erase(key);
      answer(id, exists);
    }
  }

  std::string key_;
  size_t most_unproved_;
  Descriptor listener_;
  Descriptor poller_{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor stopper_{eventfd(0, EFD_CLOEXEC)};
  uint64_t next_id_ = kFirstClient;
  std::map<uint64_t, Client> clients_;
  std::map<uint64_t, std::string> challenges_;  // of the clients that have proved nothing yet
  std::map<std::string, Json> values_;
  std::multimap<std::string, uint64_t> waiting_;
};

}  // namespace

StoreServer::StoreServer(const MeetingPoint& point, int ranks)
    : thread_([service = std::make_unique<StoreService>(point, ranks)](const std::stop_token& stop) {
        service->run(stop);
      }) {}

std::string framed(const Json& message) {
  std::string frame(sizeof(uint32_t), '\0');
  Json::to_cbor(message, frame);
  const uint32_t size = frame.size() - sizeof size;
  std::memcpy(frame.data(), &size, sizeof size);
  return frame;
}

std::optional<Json> take_frame(std::string& received) {
  uint32_t size = 0;
  if (received.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, received.data(), sizeof size);
  if (received.size() - sizeof size < size) return std::nullopt;
  Json message = Json::from_cbor(received.substr(sizeof size, size));
  received.erase(0, sizeof size + size);
  return std::optional<Json>(std::in_place, std::move(message));
}

}  // namespace deepscale
