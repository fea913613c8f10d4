#include "trainer-image/runtime/train/llm_trainer.h"

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/training/fit.h"
#include "trainer-image/runtime/device/repeatable.h"
#include "trainer-image/runtime/models/decoder.h"
#include "trainer-image/runtime/models/initial_weights.h"

namespace deepscale {
namespace {

void check_memory(const ModelConfig& config, TrainingOptions options, const World& world) {
  const bool on_gpu = world.device().is_cuda();
  if (!on_gpu) options.precision = options.precision.value_or(Precision::kFp32);
  const Footprint footprint = state_footprint(config, options);
  const int64_t needed = on_gpu ? footprint.on_device() : footprint.total();
  const int64_t available = available_bytes(world.device(), world.place());
  if (needed <= available) return;
  throw InputError(
      formatted("train.model needs {:.1f} GiB on each rank for its weights, gradients and optimizer, and a "
                "rank has {:.1f} GiB. Split it over more devices with parallelism or train.zero, or "
                "choose a smaller model",
                needed / 0x1p30, available / 0x1p30));
}

torch::Tensor input_positions(const torch::Tensor& positions, const torch::Tensor& tokens) {
  if (!positions.defined()) return {};
  if (positions.sizes() != tokens.sizes()) throw InputError("positions must have the shape of the tokens");
  return positions.slice(1, 0, -1);
}

}  // namespace

LLMTrainer::LLMTrainer(std::shared_ptr<const ModelSource> source, TrainingOptions options)
    : source_(std::move(source)), options_(std::move(options)) {
  check_layout(config(), options_);
  if (options_.lora && options_.lora->rank < 1) throw InputError("lora.rank must be 1 or more");
  if (options_.lora && source_->own_vocabulary() < config().vocabulary)
    options_.lora->trains_embeddings = true;
}

void LLMTrainer::allocate(const std::shared_ptr<World>& world) {
  const Mesh mesh(world, options_.layout);
  options_.layout = mesh.layout;
  check_memory(config(), options_, *world);
  TrainingOptions for_blocks = options_;
  const std::optional<LoraSpec> lora = std::exchange(for_blocks.lora, std::nullopt);
  std::vector<ParameterShape> shapes = parameter_shapes(config());
  if (lora) shapes = with_adapters(std::move(shapes), config(), *lora);
  Decoder decoder = make_decoder(config(), sharding_.emplace(shapes, mesh, lora.value_or(LoraSpec())));
  trainer_.emplace(std::move(decoder.blocks), for_blocks, mesh);
}

void LLMTrainer::initialize(const OnProgress& on_progress) {
  if (trainer_.value().mesh().world->rank() == 0) source_->check_tied_head();
  ZeroOptimizer& optimizer = trainer_.value().optimizer();
  initialize_frozen(on_progress);
  fill(optimizer.pieces_to_fill(), on_progress);
  optimizer.publish();
}

void LLMTrainer::initialize_frozen(const OnProgress& on_progress) {
  fill(trainer_.value().optimizer().frozen_pieces(), on_progress);
}

void LLMTrainer::fill(const std::vector<StatePiece>& pieces, const OnProgress& on_progress) const {
  for (const StatePiece& piece : pieces) {
    on_progress("setting the first weights", &piece - pieces.data(), std::ssize(pieces));
    const auto stored = source_->weights().find(piece.name);
    if (stored == source_->weights().end()) {
      piece.state.weights.copy_(random_weights(sharding_->shape(piece.name), piece.box, options_.seed));
      continue;
    }
    piece.state.weights.copy_(stored_weights(stored->second, piece.box));
    stored->second.data.release();
  }
}

DistributedTrainer& LLMTrainer::trainer() {
  if (!trainer_) {
    allocate(World::join());
    initialize();
  }
  return *trainer_;
}

std::pair<torch::Tensor, double> LLMTrainer::targets_of(const torch::Tensor& tokens,
                                                        const torch::Tensor& mask) {
  if (tokens.dim() != 2 || tokens.size(1) < 2 || tokens.scalar_type() != torch::kLong ||
      (mask.defined() && mask.sizes() != tokens.sizes())) {
    throw InputError("tokens must be int64 of the shape [rows, length + 1], and a mask of the same shape");
  }
  // A tensor group would otherwise take such a token for another rank's, and say nothing.
  if (tokens.min().item<int64_t>() < 0 || tokens.max().item<int64_t>() >= config().vocabulary) {
    throw InputError(formatted("a token is outside the model's vocabulary of {}", config().vocabulary));
  }
  const Mesh& mesh = trainer().mesh();
  const torch::Tensor next = tokens.slice(1, 1);
  if (!mask.defined()) return {next, static_cast<double>(next.numel()) * mesh.layout.data};
  const torch::Tensor counts = mask.slice(1, 1) != 0;
  const torch::Tensor total = counts.sum().to(mesh.device()).view(1);
  mesh.data.all_reduce(total).wait();
  return {next.masked_fill(~counts, -1), total.item<double>() / mesh.layout.context};
}

StepResult LLMTrainer::train_on_batch(const torch::Tensor& tokens, const torch::Tensor& mask,
                                      const torch::Tensor& positions) {
  return trainer().update(run_batch(tokens, mask, positions, {}));
}

StepRun LLMTrainer::run_batch(const torch::Tensor& tokens, const torch::Tensor& mask,
                              const torch::Tensor& positions, const RunOptions& run_options) {
  const auto [targets, count] = targets_of(tokens, mask);
  const double divisor = std::max(count, 1.0);  // a step without targets has a loss of 0
  const RepeatableAlgorithms repeatable(trainer().mesh().device());
  return trainer().run_on_own_loss(tokens.slice(1, 0, -1), targets, 1 / divisor,
                                   input_positions(positions, tokens), run_options);
}

LLMTrainer::Evaluation LLMTrainer::evaluate(const torch::Tensor& tokens, const torch::Tensor& mask,
                                            const torch::Tensor& positions) {
  const auto [targets, count] = targets_of(tokens, mask);
  const RepeatableAlgorithms repeatable(trainer().mesh().device());
  return {trainer().evaluate_own_loss(tokens.slice(1, 0, -1), targets, input_positions(positions, tokens)),
          count};
}

}  // namespace deepscale
