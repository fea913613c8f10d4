// What every CheckpointStore must do.

#include <fstream>

#include "lib/formats/model/export.h"
#include "lib/formats/output/bucket_store.h"
#include "lib/formats/output/folder_store.h"
#include "lib/s3/sdk_store.h"
#include "lib/storage/block_cache.h"
#include "lib/storage/checksum.h"
#include "lib/storage/objects.h"
#include "tests/agent/copies/nodes.h"
#include "tests/support/memory_bucket.h"
#include "tests/support/test_support.h"

namespace deepscale::agent {
namespace {

enum class Place { kFolder, kMemory, kBucket };

fs::path bucket_for_store() {
#ifdef DEEPSCALE_S3
  return new_bucket_folder(connect_to_s3);
#else
  return new_bucket_folder();
#endif
}

class AnyStore : public testing::TestWithParam<Place> {
 protected:
  std::unique_ptr<Team> start(int attempt, int ranks) {
    if (GetParam() == Place::kMemory)
      return nodes_.start(attempt, std::string("abc").substr(0, ranks), std::string("abc").substr(ranks));
    if (GetParam() == Place::kBucket) {
      return std::make_unique<Team>(ranks, [&](const HostGroup& users) {
        if (users.rank() == 0)
          return std::make_unique<BucketStore>(bucket_, Claimant{"job", attempt}, users, 2);
        return std::make_unique<BucketStore>(bucket_, read_head(bucket_).generation, users, 2);
      });
    }
    const Generation generation = Generation::claim(output_, {"job", attempt});
    return std::make_unique<Team>(
        ranks, [&](const HostGroup& users) { return std::make_unique<FolderStore>(generation, users, 2); });
  }

  /// Saves the step, and then alters one byte of rank 0's shard wherever it is kept.
  void save_damaged(Team& team, int64_t step, size_t offset) {
    if (GetParam() == Place::kBucket) {
      team.save(step);
      std::string shard = read_file(bucket_.checkpoint(step) / shard_name(0));
      replace_file(bucket_.checkpoint(step) / shard_name(0), shard.replace(offset, 1, "!"));
      return;
    }
    if (GetParam() == Place::kFolder) {
      team.save(step);
      std::fstream(output_.checkpoint(step) / shard_name(0))
          .seekp(static_cast<std::streamoff>(offset))
          .put('!');
      return;
    }
    team.each([&](int rank) {
      const std::shared_ptr<Pages> shard = team.commit(rank, step);
      if (rank == 0) shard->bytes()[offset] = std::byte{'!'};
      return "";
    });
    nodes_.lose('b');  // its partner
  }

  Folder folder_;
  OutputFolder output_{folder_.path("out")};
  OutputFolder bucket_{bucket_for_store()};
  Nodes nodes_;
};

class AnyDurableStore : public AnyStore {};

TEST_P(AnyDurableStore, PublishesAModelWhoseFilesTheRanksHaveSharedOut) {
  const std::unique_ptr<Team> team = start(1, 3);
  Mailboxes mailboxes;
  const std::string outcome = team->each([&](int rank) {
    auto& store = dynamic_cast<DurableStore&>(*team->stores[rank]);
    const ShardLayout layout(rank, {{{formatted("weights/{}", rank), "F32", {1}}, Box::whole({1})}});
    const std::array value = {1.5F + rank};
    Manifest manifest{.step = 1, .config = {{"model_type", "llama"}}};
    assemble_shard(
        layout, [&](size_t) { return std::as_bytes(std::span(value)); },
        store.allocate(layout.size())->bytes(), manifest);
    store.commit(manifest);
    store.list();
    CheckpointReader checkpoint = store.open(1);
    store.put_export(mailboxes.group(rank, 3), 1, "", Export::kModel, 12, [&](NewFiles& files) {
      export_model(checkpoint, {.largest_file = 4, .writer = rank, .writers = 3}, files);
    });
    return rank > 0 || store.has_export(1, "", Export::kModel) ? "exported" : "not recorded";
  });
  ASSERT_EQ(outcome, "exported");
  const fs::path model = (GetParam() == Place::kBucket ? bucket_ : output_).model();
  const Json index = Json::parse(read_file(model / "model.safetensors.index.json"));
  for (const std::string name : {"0", "1", "2"}) {
    const std::array wanted = {1.5F + std::stoi(name)};
    EXPECT_EQ(
        read_safetensors(model / index["weight_map"][name].get<std::string>()).at(name).data.read().text(),
        text_of(std::as_bytes(std::span(wanted))));
  }
}

INSTANTIATE_TEST_SUITE_P(Places, AnyDurableStore, testing::Values(Place::kFolder, Place::kBucket),
                         [](const auto& each) { return each.param == Place::kFolder ? "Folder" : "Bucket"; });

TEST_P(AnyStore, GivesAnyNumberOfRanksWhatWasCommitted) {
  EXPECT_EQ(start(1, 3)->list(), "[]");
  start(2, 3)->save(5);
  for (const int ranks : {1, 2, 3}) {
    const auto team = start(2 + ranks, ranks);
    EXPECT_EQ(team->list(), "[5]");
    EXPECT_EQ(team->read(5), "5:0 5:1 5:2 ");
  }
}

TEST_P(AnyStore, ShowsNothingOfAStepThatARankDidNotCommit) {
  start(1, 2)->save(1);
  const auto team = start(2, 2);
  team->each([&](int rank) -> std::string {
    if (rank == 0) throw std::runtime_error("it dies");
    team->commit(rank, 2);
    return "failed";
  });
  const auto next = start(3, 2);
  EXPECT_EQ(next->list(), "[1]");
  EXPECT_EQ(next->read(1), "1:0 1:1 ");
}

TEST_P(AnyStore, TakesNothingFromAnAttemptThatWasSuperseded) {
  const auto old = start(1, 2);
  old->save(1);
  const auto team = start(2, 2);
  EXPECT_EQ(old->each([&](int rank) { return old->commit(rank, 2), "saved"; }), "failed");
  EXPECT_EQ(team->list(), "[1]");
  EXPECT_EQ(team->read(1), "1:0 1:1 ");
}

TEST_P(AnyStore, HandsOutNoAlteredByte) {
  for (int attempt = 1;
       const size_t offset : {3, 48, 500'000}) {  // the header's size, the header, and a value
    save_damaged(*start(attempt, 3), attempt, offset);
    EXPECT_EQ(start(attempt + 1, 2)->read(attempt), "damaged") << offset;
    attempt += 2;
  }
}

// Here since these tests also run under the thread sanitizer.
TEST(BucketRange, GivesManyThreadsTheRightBytesThroughACacheThatIsTooSmall) {
  const fs::path url = bucket_for_store() / "numbers";
  std::string text;
  for (int number = 0; text.size() < (20 << 20); ++number)
    text += formatted("{:15} ", number) + std::string(1009, '.');
  replace_file(url, text);
  const FileRange range = FileRange::open(url, std::make_shared<BlockCache>(512 << 10)).part(3);
  for_each_at_once(300, [&](size_t i) {
    const size_t offset = i % 100 * 7919 % 23 * 40'009;
    const size_t size = i % 5 * 16'001;
    EXPECT_TRUE(range.read(offset, size).text() == std::string_view(text).substr(3 + offset, size)) << i;
  });
  EXPECT_EQ(range.read(range.size() - 2, 9).text(), "..");
  EXPECT_EQ(checksum_of(range), checksum(bytes_of(text).subspan(3)));
  EXPECT_EQ(checksum(range.read().bytes), checksum_of(range));
  replace_file(url, "other");
  EXPECT_THROW(range.read(15 << 20, 10), StoreError);
}

INSTANTIATE_TEST_SUITE_P(Stores, AnyStore, testing::Values(Place::kFolder, Place::kMemory, Place::kBucket),
                         [](const auto& each) {
                           return each.param == Place::kFolder   ? "Folder"
                                  : each.param == Place::kMemory ? "Memory"
                                                                 : "Bucket";
                         });

}  // namespace
}  // namespace deepscale::agent
