#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/formats/model/companions.h"
#include "lib/formats/model/export.h"
#include "lib/formats/model/floats.h"
#include "lib/formats/output/heartbeat.h"
#include "lib/formats/output/metrics.h"
#include "lib/formats/output/model_folder.h"
#include "lib/storage/checksum.h"
#include "tests/support/shards.h"
#include "tests/support/test_support.h"

namespace deepscale {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Stores the 3 x 4 bytes "abcd efgh ijkl" in three uneven pieces from two ranks, and a second tensor.
void write_checkpoint(const fs::path& folder, int64_t step = 1) {
  const TensorInfo grid{"weights/grid", "U8", {3, 4}};
  const std::vector<std::string> first = {"aei", "bcd"};
  const std::vector<std::string> second = {"fghjkl", "xy"};
  Manifest manifest{step, step, {{"seed", 1}}, {{"model_type", "llama"}}};
  write_shard(
      folder, 0, {{grid, {{0, 0}, {3, 1}}}, {grid, {{0, 1}, {1, 3}}}},
      [&](size_t i) { return bytes_of(first[i]); }, manifest);
  write_shard(
      folder, 1, {{grid, {{1, 1}, {2, 3}}}, {{"weights/pair", "U8", {2}}, Box::whole({2})}},
      [&](size_t i) { return bytes_of(second[i]); }, manifest);
  write_new_file(folder / kManifestName, manifest_text(manifest));
}

/// Of a model that came in bf16.
void write_weights(const fs::path& folder,
                   const std::vector<std::pair<std::string, std::vector<float>>>& weights) {
  std::vector<ShardEntry> entries;
  entries.reserve(weights.size());
  for (const auto& [name, values] : weights)
    entries.push_back({{"weights/" + name, "F32", {std::ssize(values)}}, Box::whole({std::ssize(values)})});
  Manifest manifest{.step = 1, .config = {{"model_type", "llama"}}, .dtype = "BF16"};
  write_shard(
      folder, 0, entries, [&](size_t i) { return std::as_bytes(std::span(weights[i].second)); }, manifest);
  write_new_file(folder / kManifestName, manifest_text(manifest));
}

std::string read_box(const fs::path& folder, const Box& box, const std::string& name = "weights/grid") {
  std::string text(element_count(box.size), '?');
  CheckpointReader(folder).read(name, box, std::as_writable_bytes(std::span(text)));
  return text;
}

TEST(Checkpoint, ReadsAnyBoxWhateverThePieces) {
  const Folder folder;
  write_checkpoint(folder.path(""));
  EXPECT_EQ(read_box(folder.path(""), Box::whole({3, 4})), "abcdefghijkl");
  EXPECT_EQ(read_box(folder.path(""), {{0, 0}, {2, 2}}), "abef");
  EXPECT_EQ(read_box(folder.path(""), {{2, 2}, {1, 2}}), "kl");
  EXPECT_THROW(read_box(folder.path(""), Box::whole({4, 4})), DamagedCheckpoint);
}

TEST(Checkpoint, ListsEqualSharesOnceAndOpensOnlyTheShardsThatOverlap) {
  const Folder folder;
  const TensorInfo grid{"weights/grid", "U8", {6, 4}};
  const std::string letters = "abcdefghijklmnopqrstuvwx";
  std::vector<std::string> manifests;
  for (int rank = 0; rank < 8;
       ++rank) {  // two halves of the columns, each in shares of 5 that begin before it
    const Box half{{0, rank % 2 * 2L}, {6, 2}};
    const Range share{rank / 2 * 5 - 4, rank / 2 * 5 + 1};
    std::vector<ShardEntry> entries;
    std::vector<std::string> contents;
    for (const Box& box : cut_elements(half, {std::max(0L, share.begin), std::min(12L, share.end)})) {
      entries.push_back({grid, box, half, share});
      std::string& text = contents.emplace_back();
      for (int64_t row = 0; row < box.size[0]; ++row)
        text += letters.substr((box.offset[0] + row) * 4 + box.offset[1], box.size[1]);
    }
    Manifest own;
    write_shard(folder.path(""), rank, entries, [&](size_t i) { return bytes_of(contents[i]); }, own);
    manifests.push_back(shard_manifest_text(own, rank));
  }
  const auto part = [&](int begin, int end) {
    return merge_manifests({manifests.begin() + begin, manifests.begin() + end});
  };
  folder.write(kManifestName, merge_manifests({part(0, 3), part(3, 8)}));
  EXPECT_EQ(CheckpointReader(folder.path("")).manifest().tensors.at(grid.name).runs.size(), 2);
  EXPECT_EQ(read_box(folder.path(""), Box::whole({6, 4})), letters);
  for (const int rank : {0, 1, 2, 3, 4, 6, 7}) fs::remove(folder.path(shard_name(rank)));
  EXPECT_EQ(read_box(folder.path(""), {{3, 2}, {2, 2}}), "opst");
}

TEST(Checkpoint, NoticesAShardOfAnotherSave) {
  const Folder one;
  const Folder other;
  write_weights(one.path(""), {{"pair", {1, 2}}});
  write_weights(other.path(""), {{"pair", {1, 3}}});
  one.write(shard_name(0), other.read(shard_name(0)));
  std::array<std::byte, 8> values{};
  EXPECT_THROW(CheckpointReader(one.path("")).read("weights/pair", Box::whole({2}), values),
               DamagedCheckpoint);
}

TEST(Checkpoint, RefusesAManifestThatNoReleaseWrites) {
  const StoredTensor cases[] = {{"F32", {int64_t{1} << 40, int64_t{1} << 40}},
                                {"F32", {-1}},
                                {"F31", {1}},
                                {"F32", {1}, {{"..", "key", Box::whole({1}), ""}}},
                                {"F32", {1}, {}, {{Box::whole({2}), 0, 2}}},
                                {"F32", {1}, {}, {{Box::whole({1}), 0, 0}}},
                                {"F32", {4}, {}, {{Box::whole({4}), 0, 1, 0, 0, 4}}}};
  for (const StoredTensor& tensor : cases)
    EXPECT_THROW(parse_manifest(manifest_text({.tensors = {{"t", tensor}}}), "m"), DamagedCheckpoint);
}

TEST(Checkpoint, NoFlippedByteOrCutGoesUnnoticedAndChangesTheData) {
  const Folder folder;
  write_checkpoint(folder.path(""));
  const auto is_noticed_or_harmless = [&] {
    try {
      return read_box(folder.path(""), Box::whole({3, 4})) +
                 read_box(folder.path(""), Box::whole({2}), "weights/pair") ==
             "abcdefghijklxy";
    } catch (const DamagedCheckpoint&) {
      return true;
    }
  };
  for (const char* name : {kManifestName, "shard-00001.safetensors"}) {
    const std::string original = folder.read(name);
    for (size_t i = 0; i < original.size(); ++i) {
      std::string flipped = original;
      flipped[i] ^= 1;
      folder.write(name, flipped);
      ASSERT_TRUE(is_noticed_or_harmless()) << name << " flipped at " << i;
      folder.write(name, original.substr(0, i));
      ASSERT_THROW(read_box(folder.path(""), Box::whole({3, 4})), DamagedCheckpoint)
          << name << " cut at " << i;
    }
    folder.write(name, original);
  }
}

TEST(Checkpoint, OfALaterReleaseIsNotCalledDamaged) {
  const std::string rest = R"(","version":3})";
  EXPECT_THAT(complaint_of([&] { parse_manifest(R"({"xxh3":")" + checksum(bytes_of(rest)) + rest, "m"); }),
              HasSubstr("has format version 3"));
}

TEST(Export, SplitsLargeModelsAndIndexesThem) {
  const Folder folder;
  write_weights(folder.path(""), {{"grid", {1, -2, 0x1.01p0, 0x1.03p0, 0x1.011p0, 0}}, {"pair", {7e4, 1}}});
  fs::create_directory(folder.path("model"));
  CheckpointReader checkpoint(folder.path(""));
  for (const char* name : {"tokenizer.json", "additional_chat_templates/tools.jinja", "README.md"})
    folder.write(std::string("source/") + name, "tokens");
  std::vector<int64_t> progress;
  const auto note = [&](std::string_view, int64_t done, int64_t total) {
    progress.push_back(100 * done / total);
  };
  FilesInFolder whole(folder.path("model"));
  export_model(checkpoint, {.companions = folder.path("source"), .on_progress = note, .largest_file = 12},
               whole);
  EXPECT_THAT(progress, ElementsAre(0, 75));
  EXPECT_EQ(
      Json::parse(folder.read("model/model.safetensors.index.json"))["weight_map"],
      (Json{{"grid", "model-00001-of-00002.safetensors"}, {"pair", "model-00002-of-00002.safetensors"}}));
  const auto first = read_safetensors(folder.path("model/model-00001-of-00002.safetensors"));
  std::vector<float> rounded(6);
  decode_floats(first.at("grid").data.read().bytes, "BF16", rounded);
  EXPECT_THAT(rounded, ElementsAre(1, -2, 1, 0x1.04p0, 0x1.02p0, 0));  // a tie goes to even
  EXPECT_EQ(folder.read("model/tokenizer.json"), "tokens");
  EXPECT_EQ(folder.read("model/additional_chat_templates/tools.jinja"), "tokens");
  EXPECT_FALSE(fs::exists(folder.path("model/README.md")));
  fs::create_directory(folder.path("half"));
  FilesInFolder half(folder.path("half"));
  EXPECT_THAT(complaint_of([&] { export_model(checkpoint, {.dtype = "F16"}, half); }),
              HasSubstr("pair has a value too large for F16"));
}

TEST(Export, StopsAtTheEndTokensOfItsDataToo) {
  const Json config = {{"eos_token_id", 1}, {"pad_token_id", 0}};
  const auto settings = [&](const Companions& files, int64_t token) {
    const std::string text = as_trained(files, config, {{token}})["generation_config.json"];
    return text.empty() ? "none" : to_text(Json::parse(text));
  };
  const Companions own = {{"generation_config.json", R"({"eos_token_id": [2, 3], "top_k": 9})"}};
  EXPECT_EQ(settings({}, 1), "none");
  EXPECT_EQ(settings({}, 2), R"({"eos_token_id":[1,2],"pad_token_id":0})");
  EXPECT_EQ(settings(own, 3), R"({"eos_token_id":[2,3],"top_k":9})");
  EXPECT_EQ(settings(own, 1), R"({"eos_token_id":[2,3,1],"top_k":9})");
}

TEST(Export, NamesTheClassThatGivesTheTokensOfItsData) {
  const Companions files = {{"tokenizer_config.json", R"({"tokenizer_class": "Theirs", "eos_token": "."})"}};
  EXPECT_EQ(as_trained(files, {}, {}), files);
  EXPECT_EQ(Json::parse(as_trained(files, {}, {.tokenizer_class = "Ours"})["tokenizer_config.json"]),
            (Json{{"tokenizer_class", "Ours"}, {"eos_token", "."}}));
}

TEST(Export, HasTheChatTemplateOfItsData) {
  const std::pair<Companions, const char*> cases[] = {
      {{}, "ours"},
      {{{"chat_template.jinja", "theirs"}}, "ours"},
      {{{"tokenizer_config.json", R"({"chat_template": "theirs"})"}}, "ours"},
      {{{"tokenizer_config.json", R"({"chat_template": "ours"})"}}, ""},
      {{{"tokenizer_config.json", R"({"chat_template": [{"name": "default", "template": "ours"}]})"}}, ""},
      {{{"tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": "ours"}]})"}}, "ours"},
      {{{"chat_template.jinja", "theirs"}, {"additional_chat_templates/a.jinja", "ours"}}, "ours"}};
  for (const auto& [files, wanted] : cases)
    EXPECT_EQ(as_trained(files, {}, {.chat_template = "ours"})["chat_template.jinja"], wanted);
}

class Generations : public testing::Test {
 protected:
  static void save(const Generation& generation, int64_t step, int64_t keep = 9) {
    write_checkpoint(generation.stage_checkpoint(step), step);
    generation.publish_checkpoint(step);
    generation.prune_checkpoints(keep);
  }

  using Files = std::map<std::string, std::string>;

  static std::vector<fs::path> export_files(const Generation& generation, int64_t step, const Files& files) {
    save(generation, step);
    for (const auto& [name, text] : files) write_new_file(generation.stage_model() / name, text);
    return publish_model(generation, step);
  }

  static Files files_in(const fs::path& place) {
    Files files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(place)) {
      if (entry.is_regular_file()) files[entry.path().lexically_relative(place)] = read_file(entry);
    }
    return files;
  }

  Folder folder;
  OutputFolder output{folder.path("out")};
};

TEST_F(Generations, PublishWholeCheckpointsAndKeepTheNewest) {
  const Generation generation = Generation::claim(output, {"run", 1});
  for (const int step : {9, 10, 11}) save(generation, step, 2);
  write_checkpoint(generation.stage_checkpoint(12));
  folder.write("out/checkpoints/step-07/x", "not ours");
  EXPECT_THAT(output.checkpoint_steps(), ElementsAre(11, 10));
}

TEST_F(Generations, FenceAWriterThatWasGivenUp) {
  const Generation old = Generation::claim(output, {"run", 1});
  MetricsFile old_metrics(old);
  old_metrics.append({.step = 1});
  save(old, 1);
  write_checkpoint(old.stage_checkpoint(2));
  write_new_file(old.stage_model() / "config.json", "");

  const Generation current = Generation::claim(output, {"run", 2});
  const MetricsFile current_metrics(current);
  EXPECT_THROW(old.check_current(), Superseded);
  EXPECT_THROW(old.publish_checkpoint(2), fs::filesystem_error);
  EXPECT_THROW(old.prune_checkpoints(0), fs::filesystem_error);
  EXPECT_THROW(old.stage_checkpoint(3), fs::filesystem_error);
  EXPECT_THROW(old.set_aside(1), fs::filesystem_error);
  EXPECT_THROW(publish_model(old, 1), fs::filesystem_error);
  EXPECT_THROW(MetricsFile{old}, fs::filesystem_error);
  old_metrics.append({.step = 2});
  EXPECT_THAT(output.checkpoint_steps(), ElementsAre(1));
  EXPECT_EQ(Json::parse(folder.read("out/metrics.jsonl"))["step"], 1);
  EXPECT_FALSE(fs::exists(output.model()));
  EXPECT_NO_THROW(current.check_current());
}

TEST_F(Generations, CannotBeClaimedByAnEarlierAttemptThatWakes) {
  const Generation current = Generation::claim(output, {"run", 2});
  EXPECT_THROW(Generation::claim(output, {"run", 1}), Superseded);
  EXPECT_NO_THROW(current.check_current());
  std::optional<Heartbeat>(current.claim_file()).reset();
  Generation::claim(output, {"another run"});
  EXPECT_THAT([&] { current.check_current(); },
              ThrowsMessage<InputError>(HasSubstr("another job has taken over")));
}

TEST_F(Generations, RefuseANewcomerWhileTheHolderLives) {
  const Generation holder = Generation::claim(output, {"run", 1, "red/job"});
  std::optional<Heartbeat> heartbeat(holder.claim_file());
  for (const char* name : {"blue/job", ""}) {
    EXPECT_THAT(complaint_of([&] { Generation::claim(output, {"other", 1, name}); }),
                HasSubstr("another job (red/job) is training in"));
  }
  EXPECT_NO_THROW(holder.check_current());
  EXPECT_EQ(Generation::claim(output, {"applied again", 1, "red/job"}).number(), 2);
}

TEST(Heartbeat, IsNotHeardOfAHolderThatWasKilled) {
  const Folder folder;
  EXPECT_FALSE(is_beating(folder.write("claim", ""), Seconds(0.5)));
}

TEST_F(Generations, PruneOnlyTheirOwnFiles) {
  const Generation generation = Generation::claim(output, {"run"});
  save(generation, 1);
  folder.write("out/checkpoints/step-1/scores/all.txt", "mine");
  save(generation, 2, 1);
  EXPECT_THAT(output.checkpoint_steps(), ElementsAre(2));
  EXPECT_EQ(files_in(output.checkpoints() / "left-in-step-1-generation-1"),
            (Files{{"scores/all.txt", "mine"}}));
}

TEST_F(Generations, ReplaceInTheModelOnlyWhatTheyWrote) {
  const Generation generation = Generation::claim(output, {"run"});
  export_files(generation, 1,
               {{"model.safetensors", "1"}, {"stale", "1"}, {"edited", "same"}, {"both", "1"}});
  EXPECT_TRUE(is_exported(output, 1));
  for (const char* name : {"edited", "both", "new", "notes/a.txt"})
    folder.write(std::string("out/model/") + name, "mine");
  EXPECT_TRUE(is_exported(output, 1));

  const Files second = {{"model.safetensors", "2"}, {"edited", "same"}, {"both", "2"}, {"new", "2"}};
  EXPECT_EQ(export_files(generation, 2, second).size(), 2);
  EXPECT_EQ(files_in(output.model()), (Files{{"model.safetensors", "2"},
                                             {"edited", "mine"},
                                             {"both", "2"},
                                             {"both.replaced-1", "mine"},
                                             {"new", "2"},
                                             {"new.replaced-1", "mine"},
                                             {"notes/a.txt", "mine"}}));
  EXPECT_FALSE(is_exported(output, 1));
  EXPECT_TRUE(is_exported(output, 2));
  fs::remove(output.model() / "new");
  EXPECT_FALSE(is_exported(output, 2));
}

TEST_F(Generations, TakeOnlyCopiesForTheirsInAModelWithoutARecord) {
  for (const char* name : {"model.safetensors", "config.json"})
    folder.write(std::string("out/model/") + name, "old");
  export_files(Generation::claim(output, {"run"}), 1, {{"model.safetensors", "new"}, {"config.json", "old"}});
  EXPECT_EQ(
      files_in(output.model()),
      (Files{{"model.safetensors", "new"}, {"config.json", "old"}, {"model.safetensors.replaced-1", "old"}}));
}

TEST_F(Generations, KeepEditedWeightsButLetNoneHideTheirIndex) {
  const Generation generation = Generation::claim(output, {"run"});
  std::string weights(3 << 20, 'a');
  export_files(generation, 1, {{"model.safetensors", weights}});
  EXPECT_FALSE(is_exported(output, 1, "other companions"));
  const fs::path path = output.model() / "model.safetensors";
  const auto written = fs::last_write_time(path);
  weights[100'000] = 'b';  // between the samples
  fs::last_write_time(folder.write("out/model/model.safetensors", weights),
                      written + std::chrono::seconds(1));
  export_files(generation, 2, {{"model.safetensors.index.json", "{}"}});
  EXPECT_TRUE(files_in(output.model()) ==
              (Files{{"model.safetensors.index.json", "{}"}, {"model.safetensors.replaced-1", weights}}));
}

TEST_F(Generations, DropAHalfWrittenLineOfTheMetrics) {
  folder.write("out/metrics.jsonl", "{\"step\":1}\n{\"ste");
  MetricsFile(Generation::claim(output, {"run", 1})).append({.step = 2, .loss = 0.1 + 0.2});
  EXPECT_THAT(folder.read("out/metrics.jsonl"),
              testing::StartsWith(
                  "{\"step\":1}\n{\"step\":2,\"attempt\":0,\"time\":0.0,\"loss\":0.30000000000000004,"));
}

// A descriptor follows a folder through a rename, as the handle of an NFS client does.
TEST(OutputFolder, AnOldWritersHandleOnItsStagingFolderPublishesNothing) {
  const Folder folder;
  const OutputFolder output(folder.path("out"));
  const Generation old = Generation::claim(output, {"job", 1});
  old.stage_checkpoint(5);
  const Descriptor handle(open(old.staging().c_str(), O_DIRECTORY | O_CLOEXEC));
  ASSERT_TRUE(handle);
  Generation::claim(output, {"job", 2});
  EXPECT_NE(renameat(handle.get(), "step-5", AT_FDCWD, output.checkpoint(5).c_str()), 0);
  EXPECT_NE(mkdirat(handle.get(), "step-6", 0700), 0);
  EXPECT_TRUE(output.checkpoint_steps().empty());
}

TEST(OutputFolder, RefusesToOverwriteWhatIsNotResumable) {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{"notes.txt"}, "accepted"},
      {{"metrics.jsonl"}, "metrics.jsonl is from another run"},
      {{"metrics.jsonl", ".deepscale/generation-1"}, "accepted"},
      {{"model/config.json", ".deepscale/generation-1"}, "model is from another run"},
      {{"checkpoints/step-5/state.pt"}, "step-5 is from another run"},
      {{"checkpoints/step-5/manifest.json", "metrics.jsonl", "model/config.json"}, "accepted"},
  };
  for (const auto& [files, message] : cases) {
    const Folder folder;
    for (const std::string& file : files) folder.write(file, "");
    EXPECT_THAT(complaint_of([&] { OutputFolder(folder.path("")).refuse_foreign_files(); }),
                HasSubstr(message));
  }
}

}  // namespace
}  // namespace deepscale
