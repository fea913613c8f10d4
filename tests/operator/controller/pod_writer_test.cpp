#include "operator/controller/pod_writer.h"

#include <gmock/gmock.h>

#include <atomic>

#include "operator/controller/live_environment.h"
#include "tests/lib/kube/support/scripted_server.h"
#include "tests/support/sample_job.h"

namespace deepscale::op {
namespace {

constexpr int kEach = 20;

/// A decision with `kEach` writes of each kind, against a server that gives the replies in turn.
class Writing : public testing::Test {
 protected:
  void reply(int times, const kube::Reply& with = kube::answer(200, "{}")) {
    script_.insert(script_.end(), times, with);
  }

  /// The operator's lease lapses after `allowed` writes.
  PodWrites write(int allowed = 1000) {
    PodChanges changes;
    for (int rank = 0; rank < kEach; ++rank) {
      changes.remove.push_back({"old-" + std::to_string(rank), "uid"});
      changes.create.push_back({rank, "node"});
      changes.label.push_back({"kept-" + std::to_string(rank), "uid", rank, 1});
    }
    const kube::ScriptedServer server(script_);
    kube::Client client(server.config());
    std::atomic<int> asked = 0;
    LiveEnvironment env(client, "127.0.0.1", 0, [&] { return asked++ < allowed; }, [] {});
    PodWriter writer(env, read_job(sample_job(), {}), "key", changes);
    if (!writer.ends_within(std::chrono::minutes(1))) throw std::runtime_error("the writes do not end");
    for (const kube::SeenRequest& request : server.requests())
      verbs += request.line.find("/secrets") != std::string::npos ? 'S' : request.line.at(1);
    return writer.take_result();
  }

  /// A letter for each request, in order.
  static std::string letters(int deletes, int secrets, int posts, int patches) {
    return std::string(deletes, 'E') + std::string(secrets, 'S') + std::string(posts, 'O') +
           std::string(patches, 'A');
  }

  std::string verbs;

 private:
  std::deque<kube::Reply> script_;
};

TEST_F(Writing, EndsEachKindBeforeTheNextBegins) {
  reply(3 * kEach + 1);
  const PodWrites done = write();
  EXPECT_EQ(verbs, letters(kEach, 1, kEach, kEach));
  EXPECT_EQ(done.removed.size() + done.created.size() + done.ranked.size(), 3 * kEach);
}

TEST_F(Writing, CreatesNothingAfterAFailedDeletion) {
  reply(kEach - 1);
  reply(1, kube::status_answer(409, "Conflict"));
  const PodWrites done = write();
  EXPECT_EQ(verbs, letters(kEach, 0, 0, 0));
  EXPECT_EQ(done.removed.size(), kEach - 1);
  EXPECT_TRUE(done.failure);
}

TEST_F(Writing, IsRefusedAnInvalidPodOnlyOnce) {
  reply(kEach + 1);
  reply(1, kube::status_answer(422, "Invalid"));
  reply(kEach);
  const PodWrites done = write();
  EXPECT_EQ(verbs, letters(kEach, 1, 1, kEach));
  EXPECT_TRUE(done.refusal && done.refusal->is_permanent);
}

TEST_F(Writing, TakesAConflictOnTheQuotaForNoRefusal) {
  reply(kEach + 1);
  reply(1, kube::status_answer(409, "Conflict"));
  const PodWrites done = write();
  EXPECT_TRUE(done.failure);
  EXPECT_FALSE(done.refusal);
}

TEST_F(Writing, StopsWhenTheLeaseLapses) {
  reply(3 * kEach + 1);
  EXPECT_EQ(write(5).removed.size(), 5);
  EXPECT_EQ(verbs, letters(5, 0, 0, 0));
}

}  // namespace
}  // namespace deepscale::op
