#include "trainer-image/runtime/rank/inputs.h"

#include "lib/base/format.h"
#include "lib/formats/model/data_fit.h"
#include "lib/formats/output/checkpoint.h"
#include "trainer-image/runtime/train/batches.h"

namespace deepscale {
namespace {

fs::path checksums_path(const OutputFolder& folder) { return folder.bookkeeping() / "checksums.json"; }

std::string fingerprint_in_checkpoint(const OutputFolder& folder) {
  for (const int64_t step : folder.checkpoint_steps()) {
    try {
      return text_at(CheckpointReader(folder.checkpoint(step)).manifest().identity, "data.fingerprint");
    } catch (const DamagedCheckpoint&) {
      continue;  // the checkpointer reports it
    }
  }
  return "";
}

Dataset open_data(const TrainSpec& spec, const ModelConfig& model, const OutputFolder& folder) {
  Dataset plain(spec.data.path, model, spec.data.sequence_length);
  const std::string trained_on = plain.tokens().is_text() ? fingerprint_in_checkpoint(folder) : "";
  if (trained_on.empty() || plain.fingerprint() == trained_on) return plain;
  const TokenFile with_returns(spec.data.path, model.vocabulary, TextForm::kWithReturns);
  if (!trained_on.starts_with(fingerprint(with_returns.contents()))) return plain;
  return {spec.data.path, model, spec.data.sequence_length, TextForm::kWithReturns};
}

}  // namespace

TrainingInputs::TrainingInputs(const TrainSpec& spec, const RankEnvironment& place, OutputFolder folder)
    : folder_(std::move(folder)),
      model_(std::make_shared<const ModelSource>(spec.model)),
      is_preset_(spec.model.is_string() && model_->folder().empty()),
      data_(open_data(spec, model_->config(), folder_)) {
  if (!spec.data.validation_path.empty())
    validation_.emplace(spec.data.validation_path, model_->config(), data_.sequence_length(),
                        data_.text_form());
  if (place.rank == 0) check_fit();
  check_some_tokens(data_, place.rank, place.world_size);
  if (validation_) check_some_tokens(*validation_, place.rank, place.world_size);
}

void TrainingInputs::check_fit() {
  const TokenFile& tokens = data_.tokens();
  const auto needs_tokenizer = [](const TokenFile& each) { return each.is_text() || each.description(); };
  const TokenTable tokenizer =
      needs_tokenizer(tokens) || (validation_ && needs_tokenizer(validation_->tokens()))
          ? read_token_table(model_->folder())
          : TokenTable();
  if (const auto misfit = misfit_of(tokens, *model_, tokenizer)) {
    if (data_.fingerprint() != fingerprint_in_checkpoint(folder_)) tokens.fail(*misfit);
    warnings_.push_back(formatted("{}: {}. This run goes on as it began", tokens.name(), *misfit));
    return;
  }
  if (validation_) {
    const TokenFile& other = validation_->tokens();
    if (const auto misfit = misfit_of(other, *model_, tokenizer)) other.fail(*misfit);
    if (const auto misfit = misfit_between(other, tokens)) other.fail(*misfit);
  }
  if (data_.is_packed() && !data_.knows_records()) {
    warnings_.push_back(tokens.name() +
                        ": does not say where its records begin, so those of a sample see each "
                        "other. Tokenize again for a new run");
  }
  if (tokens.name().ends_with(".npy") && !data_.has_mask() && !model_->weights().empty()) {
    warnings_.push_back(
        tokens.name() +
        ": has no mask and no description, so every token is learned, and nothing checks its tokenizer. If "
        "it is a part of what deepscale tokenize wrote, tokenize that part instead");
  }
  if (tokens.description() && tokenizer.by_id.empty() && !model_->weights().empty()) {
    warnings_.push_back(formatted("{} has no tokenizer, so nothing shows that it is that of {}",
                                  model_->folder().string(), tokens.name()));
  }
}

Json TrainingInputs::config() const {
  Json config = model_->config().source;
  config.erase(kByteTokensField);
  if (data_.tokens().is_text()) config[kByteTokensField] = true;
  if (is_preset_ && !use().end_tokens.empty()) config.erase("eos_token_id");  // the data's tokenizer decides
  return config;
}

ModelUse TrainingInputs::use() const {
  const auto& description = data_.tokens().description();
  return description ? description->use : ModelUse();
}

Json TrainingInputs::identity(const TrainSpec& spec, const Group& everyone, const OnProgress& on_progress) {
  const Digest weights{model_->fingerprint(), checksum_of(model_->checksum_input(), everyone, on_progress)};
  const Digest data{data_.fingerprint(), checksum_of(data_.checksum_input(), everyone, on_progress)};
  return run_identity(spec, model_->config(), weights, data);
}

std::string TrainingInputs::checksum_of(const ChecksumInput& input, const Group& everyone,
                                        const OnProgress& on_progress) {
  if (input.parts.empty()) return "";
  const std::string key = checksum(bytes_of(input.stamp));
  const bool remembers = everyone.rank() == 0 && fs::exists(checksums_path(folder_));
  const Json known = remembers ? Json::parse(read_file(checksums_path(folder_)), nullptr, false) : Json();
  std::string sum = everyone.all_gather_values(text_at(known, key)).front();
  if (sum.empty())
    sum = join_shares(
        everyone.all_gather_values(checksum_share(input, everyone.rank(), everyone.size(), on_progress)));
  return checksums_[key] = sum;
}

void TrainingInputs::remember_checksums() const {
  replace_file(checksums_path(folder_), to_text(checksums_) + "\n");
}

}  // namespace deepscale
