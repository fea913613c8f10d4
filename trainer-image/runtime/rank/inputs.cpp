#include "trainer-image/runtime/rank/inputs.h"

#include <algorithm>
#include <iostream>
#include <numeric>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/paths.h"
#include "lib/base/printable.h"
#include "lib/base/text.h"
#include "lib/formats/model/data_fit.h"
#include "lib/formats/model/export.h"
#include "lib/formats/model/lost_masks.h"
#include "lib/formats/model/unlearned_tokens.h"
#include "lib/formats/output/checkpoint.h"
#include "lib/storage/anywhere.h"
#include "trainer-image/runtime/train/batches.h"

namespace deepscale {
namespace {

fs::path checksums_path(const OutputFolder& folder) { return folder.bookkeeping() / "checksums.json"; }

struct TrainedOn {
  std::string fingerprint;  // empty without a checkpoint
  bool is_described = false;
  int64_t vocabulary = 0;
  std::string checksum;
};

TrainedOn data_in_checkpoint(const OutputFolder& folder) {
  for (const int64_t step : folder.checkpoint_steps()) {
    try {
      const CheckpointReader checkpoint(folder.checkpoint(step));
      return {text_at(checkpoint.manifest().identity, "data.fingerprint"),
              !checkpoint.manifest().use.tokens.empty(),
              integer_at(checkpoint.manifest().config, "vocab_size"),
              text_at(checkpoint.manifest().identity, "data.checksum")};
    } catch (const DamagedCheckpoint&) {
      continue;  // the checkpointer reports it
    }
  }
  return {};
}

Reading reading_as_before(const DataSpec& data, const OutputFolder& folder) {
  Reading reading = reading_in(folder);
  reading.form = bytes_in_checkpoint(data, folder).value_or(TextForm::kPlain);
  return reading;
}

/// The tokens that the model must have: all of its tokenizer's, or with LoRA only if the data needs a new
/// one, since the embedding is then trained too.
int64_t wanted_vocabulary(const ModelSource& model, const TrainSpec& spec, const Reading& reading) {
  ModelConfig unlimited = model.config();
  unlimited.vocabulary = INT32_MAX;
  const TrainingData data = TrainingData::for_training(spec.data, unlimited, reading);
  if (data.files().front()->tokens().is_text()) return 0;
  auto files = data.files();
  if (const auto validation = data.for_validation(spec.data, unlimited, reading))
    std::ranges::copy(validation->files(), std::back_inserter(files));
  int64_t needed = 0;
  bool is_unknown = false;
  for (const auto& file : files) {
    const auto& description = file->tokens().description();
    is_unknown = is_unknown || !description || description->use.tokens.empty();
    if (description && !description->use.tokens.empty())
      needed = std::max(needed, description->use.tokens.rbegin()->first + 1);
  }
  if (spec.lora && !is_unknown && needed <= model.config().vocabulary) return 0;
  try {
    const TokenTable tokenizer = read_token_table(model.folder());
    return tokenizer.by_id.empty() ? 0 : std::max(needed, tokenizer.by_id.rbegin()->first + 1);
  } catch (const InputError&) {
    return 0;  // check_fit reports it, if the data needs the tokenizer
  }
}

std::shared_ptr<const ModelSource> open_model(const TrainSpec& spec, const OutputFolder& folder,
                                              const Reading& reading) {
  auto model = std::make_shared<ModelSource>(spec.model);
  const int64_t own = model->config().vocabulary;
  // A run keeps the size that it began with, which also spares a restart the tokenizer.
  const TrainedOn before = data_in_checkpoint(folder);
  if (model->folder().empty() || (!before.fingerprint.empty() && before.vocabulary <= own)) return model;
  if (const int64_t wanted = wanted_vocabulary(*model, spec, reading); wanted > own)
    model->grow_vocabulary(wanted);
  return model;
}

/// Each source's share of the samples. Empty if there is only one.
std::vector<double> shares_of_sources(const DataSpec& data) {
  std::vector<double> shares;
  if (data.sources.size() == 1) return shares;
  for (const DataSource& source : data.sources) shares.push_back(source.weight);
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= sum;
  return shares;
}

void print_data(const DataSpec& spec, const TrainingData& data, const std::optional<TrainingData>& validation,
                bool with_preview) {
  std::vector<std::string> lines;
  const auto add_counts = [&](const char* label, const TrainingData& set) {
    for (const auto& file : set.files()) {
      const auto& description = file->tokens().description();
      if (!description || description->counts.empty()) continue;
      lines.push_back(formatted("{}: {}", label, description->counts));
      if (std::exchange(with_preview, false))
        std::ranges::copy(description->preview, std::back_inserter(lines));
    }
  };
  add_counts("data", data);
  for (size_t source = 0; const double share : shares_of_sources(spec)) {
    const int64_t samples = data.samples_in_source(source++);
    lines.push_back(formatted(
        "source {} has {} and gives {:.3g}% of those drawn, so an epoch goes through it {:.3g} times", source,
        count_of(samples, "sample"), 100 * share, share * data.samples() / samples));
  }
  if (validation && spec.validation_fraction > 0) {
    lines.push_back(formatted("validation: {} of {} samples are held out", validation->samples(),
                              validation->samples() + data.samples()));
  } else if (validation) {
    add_counts("validation", *validation);
  }
  for (const std::string& line : lines) std::cout << plain(line) + '\n' << std::flush;
}

}  // namespace

std::optional<TextForm> bytes_in_checkpoint(const DataSpec& data, const OutputFolder& folder,
                                            const OnProgress& on_progress) {
  const fs::path file = data.sources.front().path;
  if (data.sources.size() > 1 || !anywhere::is_regular_file(file)) return std::nullopt;
  if (const FileKind kind = kind_of(token_path(file)); kind == FileKind::kTokens || kind == FileKind::kOther)
    return std::nullopt;
  const TrainedOn before = data_in_checkpoint(folder);
  if (before.fingerprint.empty() || before.is_described) return std::nullopt;
  Reading reading = reading_in(folder, on_progress);
  for (const TextForm form : {TextForm::kPlain, TextForm::kWithReturns}) {
    reading.form = form;
    if (before.fingerprint.starts_with(fingerprint(TokenFile(file, INT64_MAX, reading).contents())))
      return form;
  }
  return std::nullopt;
}

TrainingInputs::TrainingInputs(const TrainSpec& spec, const RankEnvironment& place, OutputFolder folder)
    : folder_(std::move(folder)),
      reading_(reading_as_before(spec.data, folder_)),
      model_(open_model(spec, folder_, reading_)),
      is_preset_(spec.model.is_string() && model_->folder().empty()),
      data_(TrainingData::for_training(spec.data, model_->config(), reading_)),
      validation_(data_.for_validation(spec.data, model_->config(), reading_)) {
  if (place.rank == 0) check_fit(spec.data);
  check_some_tokens(data_, place.rank, place.world_size);
  if (!spec.data.validation_path.empty())
    check_some_tokens(validation_.value(), place.rank, place.world_size);
  if (place.rank == 0) print_data(spec.data, data_, validation_, folder_.checkpoint_steps().empty());
}

void TrainingInputs::check_fit(const DataSpec& spec) {
  auto files = data_.files();
  if (!spec.validation_path.empty())
    std::ranges::copy(validation_.value().files(), std::back_inserter(files));
  const auto has_type = [&](const auto& file) {
    return !file->tokens().is_text() && file->tokens().dtype() == spec.dtype;
  };
  const auto is_own = [&](const auto& file) {
    return is_inside(file->tokens().name(), token_store(folder_));
  };
  if (!spec.dtype.empty() && (std::ranges::none_of(files, has_type) || std::ranges::all_of(files, is_own)))
    throw InputError(
        "train.data.dtype: has no effect, since none of the data is a bare array in a .bin or .ds. Remove "
        "it");
  // What the run has tokenized is kept under a hash of the tokenizer, and a large one takes long to read.
  if (std::ranges::all_of(files, is_own)) return;

  const auto needs_tokenizer = [](const auto& file) {
    return file->tokens().is_text() || file->knows_records();
  };
  const TokenTable tokenizer =
      std::ranges::any_of(files, needs_tokenizer) ? read_token_table(model_->folder()) : TokenTable();
  LostMasks lost_masks(*model_);
  const auto goes_on = [&] { return data_.fingerprint() == data_in_checkpoint(folder_).fingerprint; };
  for (size_t i = 0; i < files.size(); ++i) {
    const TokenFile& tokens = files[i]->tokens();
    auto misfit = misfit_of(tokens, *model_, tokenizer);
    if (!misfit) misfit = misfit_between(tokens, files.front()->tokens());
    const bool is_trained_on = i < data_.files().size();
    if (misfit && !is_trained_on) tokens.fail(*misfit);
    if (!misfit) misfit = lost_masks.find(*files[i]);
    if (misfit) {
      if (!goes_on()) tokens.fail(*misfit);
      warnings_.push_back(formatted("{}: {}. This run goes on as it began", tokens.name(), *misfit));
      return;
    }
    if (is_trained_on) warn_about(*files[i], !tokenizer.by_id.empty());
  }
}

void TrainingInputs::warn_about(const Dataset& file, bool has_tokenizer) {
  constexpr size_t kMostWarnings = 3;  // shards are all alike
  if (warnings_.size() >= kMostWarnings) return;
  const TokenFile& tokens = file.tokens();
  if (file.is_packed() && !file.knows_records()) {
    warnings_.push_back(tokens.name() +
                        ": does not say where its records begin, so those of a sample see each "
                        "other. Tokenize again for a new run");
  }
  if (tokens.name().ends_with(".npy") && !file.has_mask() && !model_->weights().empty()) {
    warnings_.push_back(
        tokens.name() +
        ": has no mask and no description, so every token is learned, and nothing checks its tokenizer. If "
        "it is a part of what deepscale tokenize wrote, tokenize that part instead");
  }
  if (tokens.description() && !has_tokenizer && !model_->weights().empty()) {
    warnings_.push_back(formatted("{} has no tokenizer, so nothing shows that it is that of {}",
                                  model_->folder().string(), tokens.name()));
  }
}

std::string TrainingInputs::reason_to_train_embeddings() const {
  if (model_->own_vocabulary() < model_->config().vocabulary) return "they have new rows";
  const auto token = unlearned_token(*model_, use());
  return token ? formatted("the model has never learned the token {}", plain(shorten(*token, 40))) : "";
}

Json TrainingInputs::config() const {
  Json config = model_->config().source;
  config.erase(kByteTokensField);
  if (const Json origin = read_origin(model_->folder()); !origin.is_null()) config[kOriginField] = origin;
  if (data_.files().front()->tokens().is_text()) config[kByteTokensField] = true;
  if (is_preset_ && !use().end_tokens.empty()) config.erase("eos_token_id");  // the data's tokenizer decides
  return config;
}

ModelUse TrainingInputs::use() const {
  ModelUse all;
  for (const auto& file : data_.files()) {
    const auto& description = file->tokens().description();
    if (!description) continue;
    const ModelUse& own = description->use;
    for (const int64_t token : own.end_tokens) {
      if (std::ranges::count(all.end_tokens, token) == 0) all.end_tokens.push_back(token);
    }
    if (all.chat_template.empty()) all.chat_template = own.chat_template;
    if (all.tokenizer_class.empty()) all.tokenizer_class = own.tokenizer_class;
    all.tokens.insert(own.tokens.begin(), own.tokens.end());
  }
  return all;
}

Json TrainingInputs::identity(const TrainSpec& spec, const HostGroup& everyone,
                              const OnProgress& on_progress) {
  // Above this, nobody should wait for all of it to be downloaded.
  constexpr int64_t kMostRemoteTokensRead = 1 << 22;
  const std::string by_tags = "tags-";
  const bool leads = everyone.rank() == 0;
  const bool remembers = leads && anywhere::is_regular_file(checksums_path(folder_));
  const Json known = remembers ? Json::parse(read_file(checksums_path(folder_)), nullptr, false) : Json();
  bool trusts_tags = false;
  if (data_.remote_tokens() > 0) {
    const std::string before = everyone.text_of_rank_0(leads ? data_in_checkpoint(folder_).checksum : "");
    trusts_tags =
        before.empty() ? data_.remote_tokens() > kMostRemoteTokensRead : before.starts_with(by_tags);
  }
  const Digest weights = digest_of(
      model_->checksum_input(), [&] { return model_->fingerprint(); }, known, everyone, on_progress);
  Digest data = digest_of(
      data_.checksum_input(trusts_tags), [&] { return data_.fingerprint(); }, known, everyone, on_progress);
  if (trusts_tags) data.checksum.insert(0, by_tags);
  Json identity = run_identity(spec, model_->config(), weights, data);
  // Null where they are unset, as they are in the checkpoints of earlier releases.
  const std::vector<double> shares = shares_of_sources(spec.data);
  const double fraction = spec.data.validation_fraction;
  identity["data"]["sources"] = shares.empty() ? Json() : Json(shares);
  identity["data"]["validationFraction"] = fraction > 0 ? Json(fraction) : Json();
  return identity;
}

Digest TrainingInputs::digest_of(const ChecksumInput& input, const std::function<std::string()>& fingerprint,
                                 const Json& known, const HostGroup& everyone,
                                 const OnProgress& on_progress) {
  if (input.parts.empty()) return {};
  const std::string key = checksum(bytes_of(input.stamp));
  std::string sum = everyone.text_of_rank_0(text_at(known, key));
  if (sum.empty())
    sum = join_shares(
        everyone.all_gather_values(checksum_share(input, everyone.rank(), everyone.size(), on_progress)));
  checksums_[key] = sum;
  if (input.stamp.find(kS3Scheme) == std::string::npos) return {fingerprint(), sum};
  // In a bucket its samples are many requests, so it is remembered too.
  std::string sampled = text_at(known, key + "-fingerprint");
  if (everyone.rank() == 0 && sampled.empty()) sampled = fingerprint();
  checksums_[key + "-fingerprint"] = sampled;
  return {everyone.text_of_rank_0(sampled), sum};
}

void TrainingInputs::remember_checksums() const {
  replace_file(checksums_path(folder_), to_text(checksums_) + "\n");
}

}  // namespace deepscale
