// The library's classes on a user's modules. It runs on four ranks, each of which also computes the plain
// result.

#include <ATen/CPUGeneratorImpl.h>
#include <deepscale/deepscale.h>
#include <gtest/gtest.h>

#include "trainer-image/runtime/ops/choice.h"

namespace deepscale {
namespace {

const std::shared_ptr<World>& world() {
  static const std::shared_ptr<World> joined = World::join();
  return joined;
}

/// Scales its input's channels, and mixes them. `spare` is used only if asked for.
struct Mixer : torch::nn::Module {
  torch::Tensor matrix = register_parameter("matrix", torch::randn({3, 3}));
  torch::Tensor gain = register_parameter("gain", torch::randn({3}));
  torch::Tensor spare = register_parameter("spare", torch::randn({}));
  bool uses_spare = false;

  torch::Tensor forward(const torch::Tensor& input) const {
    return torch::tanh(torch::matmul(input * gain, matrix) + (uses_spare ? spare : torch::zeros({})));
  }
};

std::vector<std::shared_ptr<Mixer>> mixers(size_t count, uint64_t seed = 0) {
  torch::manual_seed(seed);
  std::vector<std::shared_ptr<Mixer>> all(count);
  for (auto& mixer : all) mixer = std::make_shared<Mixer>();
  return all;
}

std::vector<Block> blocks_of(const std::vector<std::shared_ptr<Mixer>>& modules) {
  std::vector<Block> blocks;
  blocks.reserve(modules.size());
  for (const auto& module : modules) blocks.push_back(make_block(module, std::to_string(blocks.size())));
  return blocks;
}

torch::Tensor through(const std::vector<std::shared_ptr<Mixer>>& modules, torch::Tensor value) {
  for (const auto& module : modules) value = module->forward(value);
  return value;
}

// The first update is then the gradient times -1, to within 1e-6 of it.
const OptimizerSpec kLikeSgd{.lr = 1e6, .eps = 1e6, .weight_decay = 0, .clip_norm = 0};

void expect_one_step_from(const torch::Tensor& trained, const torch::Tensor& start) {
  const torch::Tensor gradient = start.grad().defined() ? start.grad() : torch::zeros_like(start);
  EXPECT_TRUE(torch::allclose(trained, start - gradient, 1e-3, 1e-4)) << trained << start - gradient;
}

TEST(ZeroOptimizer, ShardsAnyModuleEvenIfOnlyOneRankUsesAParameter) {
  for (const int stage : {0, 1, 2}) {
    const Mesh mesh(world(), {});
    const auto module = mixers(1, world()->rank())[0];  // rank 0's weights win
    const auto plain = mixers(1)[0];
    const torch::Tensor inputs = torch::randn({4, 2, 3});
    for (int rank = 0; rank < 4; ++rank) {
      plain->uses_spare = rank == 2;
      plain->forward(inputs[rank]).sum().backward();
    }

    const TrainingOptions options{.optimizer = kLikeSgd, .zero = {stage}};
    MemoryOptimizer memory(mesh.device(), options);
    ZeroOptimizer optimizer({make_block(module)}, mesh, options, memory);
    module->uses_spare = mesh.at.data == 2;
    const torch::Tensor own = inputs[mesh.at.data];
    module->forward(own[0]).sum().backward();
    optimizer.backward(module->forward(own[1]).sum(), /*is_last=*/stage == 1);
    optimizer.step(kLikeSgd.lr);

    for (size_t i = 0; i < 3; ++i) expect_one_step_from(module->parameters()[i], plain->parameters()[i]);
    const Footprint bytes = optimizer.statistics().bytes;
    EXPECT_EQ(bytes.optimizer, 2 * bytes.weights / (stage >= 1 ? 4 : 1));
    EXPECT_EQ(bytes.gradients, bytes.weights / (stage >= 2 ? 4 : 1));
  }
}

TEST(PipelineParallel, RunsUnevenStagesForward) {
  PipelineParallel pipeline(blocks_of(mixers(6)), Mesh(world(), {.pipeline = 4}), {});
  const torch::Tensor input = torch::ones({2, 3});
  const torch::Tensor output = pipeline.forward(input);
  EXPECT_EQ(output.defined(), world()->rank() == 3);
  EXPECT_TRUE(!output.defined() || torch::allclose(output, through(mixers(6), input)));
  EXPECT_EQ(pipeline.stages()[1].blocks, (Range{2, 4}));
  EXPECT_EQ(pipeline.stages()[3].parameters, 13);
  EXPECT_EQ(pipeline.efficiency(9), 0.75);
}

TEST(DistributedTrainer, TrainsTiedBlocksInAPipelineUnderZero3) {
  auto modules = mixers(3);
  auto plain = mixers(3);
  modules.push_back(modules[0]);
  plain.push_back(plain[0]);
  const torch::Tensor inputs = torch::randn({8, 3});
  const torch::Tensor plain_loss = torch::mse_loss(through(plain, inputs), inputs);
  plain_loss.backward();

  const Mesh mesh(world(), {.pipeline = 2});
  DistributedTrainer trainer(blocks_of(modules),
                             {.global_batch_size = 8, .optimizer = kLikeSgd, .zero = {3}, .recompute = true},
                             mesh);
  const auto loss = [](const torch::Tensor& output, const torch::Tensor& wanted) {
    return torch::mse_loss(output, wanted);
  };
  EXPECT_THROW(trainer.train_step(inputs, inputs, loss), InputError);
  const torch::Tensor own = mesh.data.own_shard(inputs);
  EXPECT_NEAR(trainer.train_step(own, own, loss).loss, plain_loss.item<double>(), 1e-6);
  const auto trained = trainer.optimizer().gathered_parameters();
  for (const int block : {2 * mesh.at.stage, 2 * mesh.at.stage + 1}) {
    expect_one_step_from(trained.at(std::to_string(block) + ".matrix"), plain[block]->matrix);
  }
}

TEST(DistributedTrainer, InterleavesAUsersBlocksWithAnyNumberOfMicroBatches) {
  for (const auto [stages, rows] : {std::pair{4, 3}, {4, 9}, {2, 10}}) {
    const auto plain = mixers(9);
    const torch::Tensor inputs = torch::randn({rows, 3});
    through(plain, inputs).mean().backward();
    const Mesh mesh(world(), {.pipeline = stages, .virtual_stages = 2});
    DistributedTrainer trainer(blocks_of(mixers(9)),
                               {.global_batch_size = rows, .optimizer = kLikeSgd, .zero = {2}}, mesh);
    const torch::Tensor own = mesh.data.own_shard(inputs);
    trainer.train_step(own, own, [](const auto& output, const auto&) { return output.mean(); });
    for (const auto& [name, trained] : trainer.optimizer().gathered_parameters()) {
      if (name.ends_with("matrix")) expect_one_step_from(trained, plain[std::stoi(name)]->matrix);
    }
  }
}

TEST(MemoryOptimizer, RecomputesAModulesOwnDropoutWithTheSameMask) {
  const auto norm_with = [](bool recompute) {
    std::vector<Block> blocks = blocks_of(mixers(2));
    blocks.insert(blocks.begin() + 1,
                  {[](const torch::Tensor& input, Pass&) { return torch::dropout(input, 0.5, true); }});
    DistributedTrainer trainer(
        blocks, {.global_batch_size = 16, .micro_batch_size = 2, .recompute = recompute}, Mesh(world(), {}));
    const torch::Tensor inputs = torch::ones({4, 3});
    return trainer.train_step(inputs, inputs, [](const auto& output, const auto&) { return output.mean(); })
        .gradient_norm;
  };
  EXPECT_EQ(norm_with(true), norm_with(false));
}

TEST(ModelSharding, SplitsAUsersLayersByTensor) {
  ModelSharding sharding({{"up.weight", {6, 3}, {0}}, {"down.weight", {3, 6}, {1}}},
                         Mesh(world(), {.tensor = 4}));
  EXPECT_EQ(sharding.shards("down.weight")[2], (Box{{0, 4}, {3, 1}}));
  const Group group = sharding.mesh().tensor;
  const Linear up = sharding.linear("up");
  const Linear down = sharding.linear("down");
  PipelineParallel model({sharding.block([=](const torch::Tensor& input, Pass& pass) {
                           return all_gather_sequence(down(torch::relu(up(input))), group, pass.length);
                         })},
                         sharding.mesh(), {});

  torch::manual_seed(0);
  const std::map<std::string, torch::Tensor> whole = {{"up.weight", torch::randn({6, 3})},
                                                      {"down.weight", torch::randn({3, 6})}};
  for (const auto& [name, shape, box, state, within, share] : model.optimizer().pieces_to_fill()) {
    state.weights.copy_(
        whole.at(name).narrow(0, box.offset[0], box.size[0]).narrow(1, box.offset[1], box.size[1]));
  }
  model.optimizer().publish();
  const torch::Tensor input = torch::randn({2, 5, 3});
  const torch::Tensor plain =
      torch::linear(torch::relu(torch::linear(input, whole.at("up.weight"))), whole.at("down.weight"));
  EXPECT_TRUE(torch::allclose(model.forward(input), plain, 1e-5, 1e-5));
}

TEST(LLMTrainer, HoldsWhatItsSizeInfoSays) {
  const Json config = {{"vocab_size", 512},
                       {"hidden_size", 128},
                       {"intermediate_size", 256},
                       {"num_hidden_layers", 2},
                       {"num_attention_heads", 4}};
  LLMTrainer model(config, {.layout = {.data = 2, .tensor = 2},
                            .global_batch_size = 2,
                            .optimizer = {.lr = 0.01},
                            .precision = Precision::kBf16,
                            .zero = {2, true}});
  const int64_t held_before = memory_use(world()->device()).held;
  const Footprint foretold = model.size_info().per_rank;
  EXPECT_EQ(memory_use(world()->device()).held, held_before);
  model.allocate(world());
  model.initialize();
  EXPECT_NEAR(memory_use(world()->device()).held - held_before, foretold.total(), 0.01 * foretold.total());
  EXPECT_NEAR(model.trainer().statistics().optimizer.bytes.on_host, foretold.on_host,
              0.01 * foretold.on_host);

  const torch::Tensor tokens = torch::arange(10).unsqueeze(0);
  const double first_loss = model.train_on_batch(tokens).loss;
  EXPECT_LT(model.train_on_batch(tokens).loss, first_loss);
  EXPECT_THROW(model.train_on_batch(tokens + 510), InputError);
}

TEST(DistributedTrainer, SharesFrozenWeightsAndLeavesTheCallersGeneratorAlone) {
  const auto module = mixers(1, world()->rank())[0];
  module->gain.requires_grad_(false);
  DistributedTrainer trainer({make_block(module)}, {.global_batch_size = 4}, Mesh(world(), {}));
  EXPECT_TRUE(module->gain.equal(mixers(1)[0]->gain));
  const torch::Tensor state = at::detail::getDefaultCPUGenerator().get_state();
  trainer.pipeline().forward(torch::ones({1, 3}));
  EXPECT_TRUE(at::detail::getDefaultCPUGenerator().get_state().equal(state));
}

/// Counts the rows that it is trained on, as BatchNorm does its batches.
struct Counter : torch::nn::Module {
  torch::Tensor gain = register_parameter("gain", torch::ones({3}));
  torch::Tensor rows = register_buffer("rows", torch::zeros({}, torch::kLong));

  torch::Tensor forward(const torch::Tensor& input) const {
    rows.add_(input.size(0));
    return input * gain;
  }
};

TEST(Checkpointer, KeepsBuffersWhichRecomputeUpdatesOnce) {
  const Mesh pipelined(world(), {.pipeline = 2});
  const fs::path folder =
      fs::path(testing::TempDir()) / ("buffers-" + pipelined.everyone.text_of_rank_0(new_challenge()));
  const auto rows_after_a_step = [&](const Mesh& mesh) {
    const std::array modules = {std::make_shared<Counter>(), std::make_shared<Counter>()};
    DistributedTrainer trainer({make_block(modules[0], "a"), make_block(modules[1], "b")},
                               {.global_batch_size = 8, .recompute = true}, mesh);
    Checkpointer checkpointer(OutputFolder(folder), {}, trainer);
    checkpointer.resume();
    const torch::Tensor ones = torch::ones({trainer.local_batch_size(), 3});
    trainer.train_step(ones, ones,
                       [](const torch::Tensor& output, const torch::Tensor&) { return output.sum(); });
    checkpointer.start_save();
    checkpointer.finish_save();
    return modules[mesh.at.stage]->rows.item<int64_t>();
  };
  EXPECT_EQ(rows_after_a_step(pipelined), 4);
  EXPECT_EQ(rows_after_a_step(Mesh(world(), {})), 4 + 2);
  if (world()->rank() == 0) fs::remove_all(folder);
}

TEST(Checkpointer, ReportsItsProgressAsLoadingAModelDoes) {
  std::set<std::string> heard;
  const OnProgress listen = [&](std::string_view doing, int64_t done, int64_t) {
    if (done > 0) heard.emplace(doing);
  };
  const Json sizes = {
      {"vocab_size", 64}, {"hidden_size", 64}, {"intermediate_size", 64}, {"num_hidden_layers", 2}};
  LLMTrainer model(sizes, {.global_batch_size = 4});
  model.allocate(world());
  model.initialize(listen);
  const std::string name = "progress-" + model.trainer().mesh().everyone.text_of_rank_0(new_challenge());
  const fs::path folder = fs::path(testing::TempDir()) / name;
  Checkpointer checkpointer(OutputFolder(folder), {.on_progress = listen}, model.trainer());
  model.train_on_batch(torch::ones({1, 3}, torch::kLong));
  checkpointer.start_save();
  checkpointer.finish_save();
  EXPECT_EQ(checkpointer.resume(), 1);
  EXPECT_EQ(heard, (std::set<std::string>{"loading the checkpoint", "saving a checkpoint",
                                          "setting the first weights"}));
  if (world()->rank() == 0) fs::remove_all(folder);
}

TEST(Mesh, UsesAPlainOperationOnAllRanksIfOneDoes) {
  Operations own = fused_operations();
  if (world()->rank() == 2) own.head_loss = plain_operations().head_loss;
  const Operations common = common_operations(own, Mesh(world(), {}).everyone);
  EXPECT_EQ(common.head_loss, plain_operations().head_loss);
  EXPECT_EQ(common.norm, fused_operations().norm);
}

TEST(Arguments, ThatCannotWorkAreRefused) {
  EXPECT_THROW(Mesh(world(), {.tensor = 3}), InputError);
  EXPECT_THROW(ModelParallel(blocks_of(mixers(2)), 3), InputError);
  EXPECT_THROW(DistributedTrainer(blocks_of(mixers(1)), {.global_batch_size = 6}, Mesh(world(), {})),
               InputError);
  EXPECT_THROW(DistributedTrainer(blocks_of(mixers(1)), {.global_batch_size = 4, .lora = LoraSpec{8}},
                                  Mesh(world(), {})),
               InputError);
  EXPECT_THROW(LLMTrainer("70B", {.layout = {.tensor = 16}}), InputError);
}

}  // namespace
}  // namespace deepscale
