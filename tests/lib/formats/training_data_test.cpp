#include "lib/formats/tensors/training_data.h"

#include <gmock/gmock.h>

#include <set>

#include "lib/base/fields.h"
#include "lib/job/hub_name.h"
#include "tests/support/test_support.h"

namespace deepscale {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <typename Number>
std::string array_of(const std::vector<Number>& values) {
  return std::string(text_of(std::as_bytes(std::span(values))));
}

std::string llmc_header(uint32_t magic, uint32_t version, uint32_t count) {
  std::vector<uint32_t> header = {magic, version, count};
  header.resize(256);
  return array_of(header);
}

TEST(HoldOut, PartsTheSamplesInOrder) {
  for (const auto& [total, fraction, held] :
       {std::tuple{2, 0.9, 1}, {10, 0.001, 1}, {10, 0.5, 5}, {97, 0.3, 29}}) {
    const HoldOut split = HoldOut::of(total, fraction);
    ASSERT_EQ(split.held, held);
    std::set<int64_t> all;
    for (const bool is_held : {false, true}) {
      std::vector<int64_t> side(is_held ? held : total - held);
      for (int64_t index = 0; index < std::ssize(side); ++index) side[index] = split.sample(index, is_held);
      EXPECT_TRUE(std::ranges::is_sorted(side));
      all.insert(side.begin(), side.end());
    }
    EXPECT_EQ(all.size(), total);
    EXPECT_EQ(*all.rbegin(), total - 1);
  }
  EXPECT_EQ(HoldOut::of(10'000'000'000, 0.5).sample(4'999'999'999, false), 9'999'999'999);
}

TEST(Mix, FollowsTheWeightsInEveryStretchAndSkipsNoSample) {
  const std::vector weights = {5.0, 0.5, 2.5, 2.0};
  std::vector<int64_t> drawn(weights.size());
  for (int position = 0; position < 2000; ++position) {
    const auto [source, earlier] = draw_at(weights, 7, position);
    ASSERT_EQ(earlier, drawn[source]++);
    ASSERT_NEAR(drawn[source], weights[source] / 10 * (position + 1), 2.5);
  }
}

TEST(TrainingData, NeverDrawsWhatItHoldsOutOrValidatesOn) {
  const Folder folder;
  fs::create_directory(folder.path("data"));
  folder.write("data/a.txt", "abcdef.");
  folder.write("data/b.txt", "ghij.");
  folder.write("data/README.md", "not data");
  const auto letters = [&](const DataSpec& data) {
    TrainSpec spec{.data = data};
    spec.global_batch_size = 1;
    const ModelConfig model{.vocabulary = 256};
    const TrainingData training = TrainingData::for_training(data, model);
    const TrainingData validation = training.for_validation(data, model).value();
    const auto letter = [](TrainingData::Sample sample) {
      std::array<int64_t, 2> tokens{};
      std::array<int64_t, 2> mask{};
      sample.file->read(sample.index, tokens, mask);
      return static_cast<char>(tokens[0]);
    };
    std::string found;
    for (int step = 1; step <= training.samples(); ++step) found += letter(training.drawn(spec, step, 0));
    std::ranges::sort(found);
    found += ' ';
    for (int index = 0; index < validation.samples(); ++index) found += letter(validation.in_order(index));
    return found;
  };
  const std::vector<DataSource> all = {{folder.path("data")}};
  EXPECT_EQ(letters({.sources = all, .sequence_length = 1, .validation_fraction = 0.2}), "abdefgij ch");
  EXPECT_EQ(letters({.sources = all, .sequence_length = 1, .validation_path = folder.path("**/b.*")}),
            "abcdef ghij");
}

TEST(TokenFile, ReadsLlmcAndBareArraysOrSaysWhyNot) {
  const std::string wide = array_of(std::vector<uint32_t>(64, 70'000));
  const std::tuple<const char*, std::string, const char*, const char*> cases[] = {
      {"a.bin", llmc_header(20240801, 7, 64) + wide, "uint16", "accepted"},
      {"a.bin", llmc_header(20240801, 7, 65) + wide, "", "its header describes 1284"},
      {"a.bin", llmc_header(20240520, 2, 128) + wide, "", "is version 2 of llm.c's"},
      {"a.ds", wide, "uint32", "accepted"},
      {"a.ds", wide, "", "set train.data.dtype"},
      {"a.bin", wide, "uint16", "its type is wider"},
      {"a.bin", wide + "x", "uint32", "no whole number of uint32"}};
  for (const auto& [name, content, dtype, message] : cases) {
    const Folder folder;
    const auto read = [&] {
      const TokenFile file(folder.write(name, content), 100'000, {.dtype = dtype});
      std::vector<int64_t> tokens(file.size());
      file.read(0, tokens);
      EXPECT_EQ(tokens, std::vector<int64_t>(64, 70'000));
    };
    EXPECT_THAT(complaint_of(read), HasSubstr(message));
  }
}

TEST(Dataset, TakesNanotronsMask) {
  const Folder folder;
  folder.write("a.ds.loss", array_of<uint8_t>({1, 0, 1}));
  const Dataset data(folder.write("a.ds", array_of<uint16_t>({7, 8, 9})), {.vocabulary = 256}, 2,
                     {.dtype = "uint16"});
  std::vector<int64_t> tokens(3);
  std::vector<int64_t> mask(3);
  data.read(0, tokens, mask);
  EXPECT_THAT(mask, ElementsAre(1, 0, 1));
}

TEST(TokenFile, ScansATextOfWindowsOnlyUntilItHasASoundIndex) {
  const Folder folder;
  const std::string path = folder.write("a.txt", "a\r\nb");
  int scans = 0;
  const Reading reading{.indexes = folder.path("indexes"), .on_progress = [&](auto...) { ++scans; }};
  index_texts({path}, reading);
  EXPECT_EQ(TokenFile(path, 256, reading).size(), 3);
  EXPECT_EQ(scans, 1);
  fs::resize_file(*fs::directory_iterator(reading.indexes), 40);
  EXPECT_EQ(TokenFile(path, 256, reading).size(), 3);
  folder.write("a.txt", "a\r\nbc");
  EXPECT_EQ(TokenFile(path, 256, reading).size(), 4);
  EXPECT_EQ(scans, 3);
}

TEST(FileKind, OfATableIsRecordsWhateverItsColumnsAreCalled) {
  const std::pair<const char*, FileKind> cases[] = {
      {"ask,reply\r\nWho?,Ann.\r\nWhen?,\"Now,\nor later\"\r\n", FileKind::kRecords},
      {"source\ttarget\nrye\tRoggen\nmill\tMühle\n", FileKind::kRecords},
      {"Once, upon, a time\nthere, was, a mill\nby, a, river\n", FileKind::kProse},
      {"ask,reply\nThe mill, which is old, grinds.\nIt stands.\n", FileKind::kProse},
      {"Chapter 1\n\tThe mill\n\tThe baker\n", FileKind::kProse}};
  for (const auto& [text, kind] : cases) EXPECT_EQ(kind_of("a.txt", text), kind) << text;
}

TEST(DataSpec, RefusesWhatContradictsItself) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"sources": [{"path": "a"}], "validationFraction": 0.1, "validateEverySteps": 2})", "accepted"},
      {"{}", "data.path: give exactly one"},
      {R"({"sources": []})", "data.sources: must be a list"},
      {R"({"sources": [{"path": "a"}, {"path": "b", "weight": 0}]})",
       "sources[1].weight: must be a number above 0"},
      {R"({"path": "a", "validationFraction": 2})", "validationFraction: must be less than 1"},
      {R"({"path": "a", "dtype": "float16"})", "dtype: must be one of"}};
  for (const auto& [data, message] : cases) {
    const Json train = {{"data", Json::parse(data)}};
    EXPECT_THAT(complaint_of([&] { parse_data(Fields(train, "spec.train"), 1); }), HasSubstr(message));
  }
}

TEST(HubName, HasAnOrganisationAndLeadsNowhereElse) {
  for (const char* name : {"hf://a/b", "hf://A-1/b_2.5@refs/pr/1"})
    EXPECT_TRUE(is_well_formed_hub_name(name));
  for (const char* name : {"hf://", "hf://b", "hf://a/b/c", "hf://../b", "hf://a/b@", "hf://a/b c"})
    EXPECT_FALSE(is_well_formed_hub_name(name)) << name;
}

}  // namespace
}  // namespace deepscale
