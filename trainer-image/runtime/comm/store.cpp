#include "trainer-image/runtime/comm/store.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "lib/base/format.h"
#include "trainer-image/runtime/comm/store_server.h"

namespace deepscale {
namespace {

class StoreClient final : public c10d::Store {
 public:
  using Value = std::vector<uint8_t>;

  StoreClient(MeetingPoint point, std::chrono::milliseconds timeout)
      : Store(timeout), point_(std::move(point)) {
    connect();
  }

  c10::intrusive_ptr<Store> clone() override { return c10::make_intrusive<StoreClient>(point_, timeout_); }

  void set(const std::string& key, const Value& value) override { call({"set", key, Json::binary(value)}); }
  Value get(const std::string& key) override { return call({"get", key}).get_binary(); }
  int64_t add(const std::string& key, int64_t value) override { return call({"add", key, value}); }
  bool deleteKey(const std::string& key) override { return call({"deleteKey", key}); }
  int64_t getNumKeys() override { return call({"getNumKeys", ""}); }

  Value compareSet(const std::string& key, const Value& current, const Value& wanted) override {
    return call({"compareSet", key, Json::binary(current), Json::binary(wanted)}).get_binary();
  }

  bool check(const std::vector<std::string>& keys) override {
    return std::ranges::all_of(keys, [&](const std::string& key) -> bool { return call({"check", key}); });
  }

  void wait(const std::vector<std::string>& keys) override { wait(keys, timeout_); }

  void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) override {
    for (const std::string& key : keys) call({"get", key}, timeout);
  }

 private:
  [[noreturn]] void fail(const std::string& problem) {
    connection_ = Descriptor();  // a late answer would be taken for the next call's
    throw PeerLost(formatted("rank 0 at {} port {} {}", point_.address, point_.port, problem));
  }

  /// Adds to what was received. Returns false if the connection has ended.
  bool receive(std::chrono::milliseconds timeout) {
    const timeval limit{timeout.count() / 1000, timeout.count() % 1000 * 1000};  // 0 is none, as for c10d
    setsockopt(connection_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    std::array<char, 4096> buffer{};
    const ssize_t count = recv(connection_.get(), buffer.data(), buffer.size(), 0);
    if (count < 0 && errno == EAGAIN)
      fail(formatted("has had no answer for {} ms. Some rank is missing", timeout.count()));
    if (count <= 0) return count < 0 && errno == EINTR;
    received_.append(buffer.data(), count);
    return true;
  }

  /// Empty if the connection ends first.
  std::string receive_exactly(size_t size) {
    while (received_.size() < size) {
      if (!receive(timeout_)) return "";
    }
    return std::exchange(received_, {});
  }

  void connect() {
    constexpr int kTries = 100;  // a crowded server closes connections that are slow to answer
    for (int tried = 0; tried < kTries; ++tried) {
      connection_ = await_listener(point_, {});
      received_.clear();
      const std::string own = new_challenge();
      // At once: a crowded kernel forgets a connection that it has accepted, until data comes on it.
      send_all(connection_, own);
      const std::string both = receive_exactly(kChallengeSize) + own;
      send_all(connection_, proof_of(Side::kClient, point_.key, both));
      const std::string proof = receive_exactly(kProofSize);
      if (proof == proof_of(Side::kServer, point_.key, both)) return;
      if (!proof.empty()) fail("is of another job or attempt, or has another DEEPSCALE_RENDEZVOUS_KEY");
    }
    fail("closes every connection");
  }

  Json call(Json::initializer_list_t request, std::optional<std::chrono::milliseconds> timeout = {}) {
    const std::scoped_lock lock(mutex_);
    if (!connection_) connect();
    send_all(connection_, framed(Json::array(request)));
    while (true) {
      if (std::optional<Json> answer = take_frame(received_)) return std::move(*answer);
      if (!receive(timeout.value_or(timeout_))) fail("is gone");
    }
  }

  MeetingPoint point_;
  std::mutex mutex_;
  Descriptor connection_;
  std::string received_;
};

}  // namespace

c10::intrusive_ptr<c10d::Store> connect_to_store(const MeetingPoint& point,
                                                 std::chrono::milliseconds timeout) {
  return c10::make_intrusive<StoreClient>(point, timeout);
}

}  // namespace deepscale
