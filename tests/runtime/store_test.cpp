// The store by which ranks meet.

#include "trainer-image/runtime/comm/store.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <future>

#include "trainer-image/runtime/comm/store_server.h"
#include "trainer-image/runtime/comm/tree_links.h"

namespace deepscale {
namespace {

class Store : public testing::Test {
 protected:
  /// Its port stays bound, though not listened on, so that no other process is given it.
  MeetingPoint free_point() const {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int on = 1;
    EXPECT_EQ(bind(reserved.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    setsockopt(reserved.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    getsockname(reserved.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return {"127.0.0.1", ntohs(address.sin_port), "the key"};
  }

  auto client() const { return connect_to_store(point, std::chrono::minutes(1)); }

  static std::string all_from(const Descriptor& connection) {
    std::string all;
    std::array<char, 256> buffer{};
    for (ssize_t count = 0; (count = recv(connection.get(), buffer.data(), buffer.size(), 0)) > 0;)
      all.append(buffer.data(), count);
    return all;
  }

  Descriptor reserved{socket(AF_INET, SOCK_STREAM, 0)};
  MeetingPoint point = free_point();
  std::optional<StoreServer> server{point};
};

TEST_F(Store, ATreeIgnoresStrangersAndTellsAllOfALostRank) {
  const auto join = [&](int rank) {
    const TreePlace place = place_in_tree(rank, 4, 2);
    return HostGroup(rank, 4, place,
                     connect_tree({client(), rank, place, "127.0.0.1", std::chrono::minutes(1)}));
  };
  const auto work = [&](int rank) {
    const HostGroup group = join(rank);
    EXPECT_EQ(group.all_gather_values(std::string(3'000'000, 'x')).back().size(), 3'000'000);
    if (rank == 3) return;
    EXPECT_THROW(group.barrier(), PeerLost);
  };
  std::vector<std::jthread> ranks;
  ranks.emplace_back(work, 0);
  const Json told = Json::parse(client()->get("0"));
  const Descriptor silent = await_listener({told[0], told[1]}, {});
  const Descriptor false_child = await_listener({told[0], told[1]}, {});
  send_all(false_child, "0000000001 " + new_challenge());
  for (const int rank : {1, 2, 3}) ranks.emplace_back(work, rank);
  ranks.clear();
}

TEST_F(Store, DoesWhatC10dAsksOfOne) {
  const auto one = client();
  const auto other = one->clone();
  auto awaited = std::async(std::launch::async, [&] { return other->get_to_str("address"); });
  EXPECT_FALSE(one->check({"address"}));
  const std::string value = std::string(100'000, '\xFF') + '\0';
  one->set("address", value);
  EXPECT_EQ(awaited.get(), value);
  EXPECT_EQ(one->add("count", 2), 2);
  EXPECT_EQ(other->add("count", 3), 5);
  EXPECT_EQ(one->compareSet("count", "4", "9"), "5");
  EXPECT_EQ(one->compareSet("count", "5", "9"), "9");
  EXPECT_EQ(one->compareSet("new", "", "first"), "first");
  EXPECT_TRUE(one->deleteKey("new"));
  EXPECT_EQ(one->getNumKeys(), 2);
  EXPECT_THROW(one->wait({"count", "never"}, std::chrono::milliseconds(10)), PeerLost);
  EXPECT_TRUE(one->check({"address", "count"}));
  server.reset();
  EXPECT_THROW(one->get("count"), PeerLost);
}

TEST_F(Store, ServesOnlyHoldersOfTheKey) {
  EXPECT_THROW(connect_to_store({point.address, point.port, "a guess"}, std::chrono::minutes(1)), PeerLost);
  const Descriptor stranger = await_listener(point, {});
  send_all(stranger, framed({"set", "address", Json::binary(std::vector<uint8_t>(99))}));
  EXPECT_EQ(all_from(stranger).substr(kChallengeSize), std::string(kProofSize, '-'));
  EXPECT_EQ(client()->getNumKeys(), 0);
}

TEST_F(Store, ClosesTheOldestOfManySilentConnectionsAndServesOn) {
  const auto early = client();
  std::vector<Descriptor> silent(300);
  for (Descriptor& each : silent) each = await_listener(point, {});
  EXPECT_EQ(all_from(silent.front()).size(), kChallengeSize);
  client()->set("address", "here");
  EXPECT_EQ(early->get_to_str("address"), "here");
}

}  // namespace
}  // namespace deepscale
