#pragma once

// Agents that keep copies, and ranks that are threads.

#include <gmock/gmock.h>

#include <barrier>
#include <future>

#include "lib/base/format.h"
#include "lib/memory_copy/memory_store.h"
#include "tests/support/shards.h"
#include "tests/support/threads_as_ranks.h"
#include "trainer-image/agent/copies/keeper.h"

namespace deepscale::agent {

inline const rpc::JobIdentity kTestJob{"job", std::string(64, 'k')};

class Node {
 public:
  Node(const std::string& pod, const rpc::JobIdentity& job)
      : keeper({"127.0.0.1", 0, pod}, job, [this] { return assignment.load(); }),
        listener_(
            {"127.0.0.1", 0, pod}, [job](const std::string&) { return job.key; },
            [this](const std::string&, const Json&) { return Json(keeper.inventory()); }),
        endpoint_{"127.0.0.1", listener_.port(), pod} {}

  const Endpoint& endpoint() const { return endpoint_; }

  std::atomic<std::shared_ptr<const Directive>> assignment;
  CopyKeeper keeper;

 private:
  rpc::Listener listener_;
  Endpoint endpoint_;
};

/// One attempt's ranks, each with its store.
class Team {
 public:
  Team(int count, const std::function<std::unique_ptr<CheckpointStore>(HostGroup)>& make) : barrier_(count) {
    for (int rank = 0; rank < count; ++rank) stores.push_back(make(mailboxes_.group(rank, count)));
  }

  /// The state is "STEP:RANK " of each rank, padded to a mebibyte, as the rows of one tensor.
  static std::string row(int64_t step, int rank) {
    return formatted("{:.<{}}", formatted("{}:{} ", step, rank), kRow);
  }

  /// Returns the memory of its shard.
  std::shared_ptr<Pages> commit(int rank, int64_t step) {
    const ShardLayout layout(rank,
                             {{{"weights/w", "U8", {std::ssize(stores), kRow}}, {{rank, 0}, {1, kRow}}}});
    const std::string contents = row(step, rank);
    std::shared_ptr<Pages> pages = stores[rank]->allocate(layout.size());
    Manifest manifest{.step = step, .identity = {{"seed", 7}}};
    assemble_shard(layout, [&](size_t) { return bytes_of(contents); }, pages->bytes(), manifest);
    stores[rank]->commit(std::move(manifest));
    return pages;
  }

  void save(int64_t step) {
    each([&](int rank) { return commit(rank, step), ""; });
  }

  /// What every rank lists, such as "[2,1]".
  std::string list() {
    return each([&](int rank) { return to_text(stores[rank]->list()); });
  }

  /// What every rank reads: "2:0 2:1 " for step 2 of two ranks, or why it is damaged.
  std::string read(int64_t step, const std::function<void(int rank)>& after_opening = [](int) {}) {
    return each([&](int rank) -> std::string {
      try {
        stores[rank]->list();
        CheckpointReader reader = stores[rank]->open(step);
        EXPECT_EQ(reader.manifest().identity, (Json{{"seed", 7}}));
        after_opening(rank);
        barrier_.arrive_and_wait();
        const Shape shape = reader.manifest().tensors.at("weights/w").shape;
        std::string all(element_count(shape), '?');
        reader.read("weights/w", Box::whole(shape), std::as_writable_bytes(std::span(all)));
        std::erase(all, '.');
        return all;
      } catch (const DamagedCheckpoint&) {
        return "damaged";
      }
    });
  }

  /// Runs it on all ranks at once, which must all return the same. One that throws leaves, as a rank would.
  std::string each(const std::function<std::string(int rank)>& work) {
    std::vector<std::future<std::string>> running;
    running.reserve(stores.size());
    for (int rank = 0; rank < std::ssize(stores); ++rank) {
      running.push_back(std::async(std::launch::async, [&, rank]() -> std::string {
        try {
          return work(rank);
        } catch (const std::exception&) {
          mailboxes_.close();
          barrier_.arrive_and_drop();
          return "failed";
        }
      }));
    }
    std::string first = running.front().get();
    for (size_t rank = 1; rank < running.size(); ++rank) EXPECT_EQ(running[rank].get(), first);
    return first;
  }

  std::vector<std::unique_ptr<CheckpointStore>> stores;

 private:
  static constexpr int64_t kRow = 1 << 20;

  Mailboxes mailboxes_;
  std::barrier<> barrier_;
};

/// A job's agents, by pod. Those that an attempt names are started if need be.
class Nodes {
 public:
  /// One rank on each of the `hosts`, whose partner is the next. Every letter is a pod.
  std::unique_ptr<Team> start(int attempt, const std::string& hosts, const std::string& others = "") {
    Directive directive{Directive::Kind::kRun, attempt};
    for (const char pod : hosts) directive.hosts.push_back(at(pod).endpoint());
    for (const char pod : others) directive.others.push_back(at(pod).endpoint());
    for (const char pod : hosts) at(pod).assignment = std::make_shared<const Directive>(directive);
    return std::make_unique<Team>(hosts.size(), [&](const HostGroup& users) {
      return std::make_unique<MemoryStore>(at(hosts[users.rank()]).keeper.connect_rank(attempt, true),
                                           attempt, users);
    });
  }

  Node& at(char pod, const rpc::JobIdentity& job = kTestJob) {
    return nodes_.try_emplace(pod, std::string(1, pod), job).first->second;
  }

  void lose(char pod) { nodes_.erase(pod); }

 private:
  std::map<char, Node> nodes_;
};

}  // namespace deepscale::agent
