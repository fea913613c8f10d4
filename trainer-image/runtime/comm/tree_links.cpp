#include "trainer-image/runtime/comm/tree_links.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>
#include <deque>
#include <map>

#include "lib/base/format.h"
#include "lib/base/json.h"
#include "trainer-image/runtime/comm/rendezvous.h"

namespace deepscale {
namespace {

/// What a child says first. Only those who can read the store know the token.
std::string greeting_of(int rank, const std::string& token) { return formatted("{:010} {}", rank, token); }

class TreeLinks final : public HostGroup::Links {
 public:
  explicit TreeLinks(TreeOptions options) : options_(std::move(options)) {
    if (!options_.place.children.empty()) await_children();
    if (options_.place.parent >= 0) call_parent();
    options_.store.reset();
  }

  void send(int to, std::string_view text) override {
    const uint64_t size = text.size();
    write(to, {reinterpret_cast<const char*>(&size), sizeof size}, text.empty() ? 0 : MSG_MORE);
    write(to, text, 0);
  }

  std::string receive(int from) override {
    uint64_t size = 0;
    read(from, {reinterpret_cast<char*>(&size), sizeof size});
    std::string text(size, '\0');
    read(from, text);
    return text;
  }

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  Deadline new_deadline() const { return std::chrono::steady_clock::now() + options_.timeout; }

  [[noreturn]] void lose(int rank, std::string_view problem) {
    sockets_.clear();
    throw PeerLost(formatted("rank {} {}", rank, problem));
  }

  void await(std::span<pollfd> sockets, int awaited_rank, Deadline deadline) {
    const int milliseconds = options_.interruption ? 100 : 10'000;
    while (poll(sockets.data(), sockets.size(), milliseconds) <= 0) {
      if (options_.interruption) options_.interruption->check();
      if (std::chrono::steady_clock::now() >= deadline)
        lose(awaited_rank, formatted("has not been heard for {} ms", options_.timeout.count()));
    }
  }

  /// Calls `move`, which returns as send and recv do, until it has moved so many bytes.
  void transfer(int peer, size_t size, short event, const auto& move) {
    if (options_.interruption) options_.interruption->throw_if_given_up();
    if (!sockets_.contains(peer)) lose(peer, "is cut off, since some rank is gone");
    pollfd socket{sockets_.at(peer).get(), event};
    for (size_t done = 0; done < size;) {
      const ssize_t count = move(socket.fd, done);
      if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        lose(peer, "is gone, or has lost another rank");
      if (count > 0) done += count;
      if (count < 0) await({&socket, 1}, peer, new_deadline());
    }
  }

  void write(int to, std::string_view bytes, int flags) {
    transfer(to, bytes.size(), POLLOUT, [&](int socket, size_t done) {
      return ::send(socket, bytes.data() + done, bytes.size() - done, flags | MSG_DONTWAIT | MSG_NOSIGNAL);
    });
  }

  void read(int from, std::span<char> bytes) {
    transfer(from, bytes.size(), POLLIN, [&](int socket, size_t done) {
      return recv(socket, bytes.data() + done, bytes.size() - done, MSG_DONTWAIT);
    });
  }

  void call_parent() {
    const int parent = options_.place.parent;
    const Json told = Json::parse(options_.store->get(std::to_string(parent)));
    sockets_[parent] = await_listener({told.at(0), told.at(1)}, {}, parent);
    write(parent, greeting_of(options_.rank, told.at(2)), 0);
  }

  void await_children() {
    const Descriptor listener = listen_on({options_.own_address});
    const std::string token = new_challenge();
    options_.store->set(std::to_string(options_.rank),
                        to_text({local_address(listener), local_port(listener), token}));
    std::map<std::string, int> awaited;
    for (const int child : options_.place.children) awaited[greeting_of(child, token)] = child;
    // A stranger that says nothing must keep no child out.
    const size_t most_callers = awaited.size() + 64;
    const size_t greeting_size = awaited.begin()->first.size();
    std::deque<std::pair<Descriptor, std::string>> callers;
    for (const Deadline deadline = new_deadline(); !awaited.empty();) {
      std::vector<pollfd> sockets = {{listener.get(), POLLIN}};
      for (const auto& [socket, said] : callers) sockets.push_back({socket.get(), POLLIN});
      await(sockets, awaited.begin()->second, deadline);
      if (Descriptor added(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)); added)
        callers.emplace_back(std::move(added), "");
      for (auto& [socket, said] : callers) {
        std::string more(greeting_size - said.size(), '\0');
        const ssize_t count = recv(socket.get(), more.data(), more.size(), MSG_DONTWAIT);
        if (count < 0 && errno == EAGAIN) continue;
        said.append(more, 0, std::max<ssize_t>(count, 0));
        if (const auto child = awaited.extract(said))
          sockets_[child.mapped()] = std::exchange(socket, Descriptor());
        if (count <= 0 || said.size() == greeting_size) socket = Descriptor();
      }
      std::erase_if(callers, [](const auto& caller) { return !caller.first; });
      if (callers.size() > most_callers) callers.pop_front();
    }
  }

  TreeOptions options_;
  std::map<int, Descriptor> sockets_;  // by rank
};

}  // namespace

std::shared_ptr<HostGroup::Links> connect_tree(const TreeOptions& options) {
  return std::make_shared<TreeLinks>(options);
}

}  // namespace deepscale
