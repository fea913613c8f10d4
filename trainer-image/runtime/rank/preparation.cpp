#include "trainer-image/runtime/rank/preparation.h"

#include <algorithm>
#include <iostream>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/formats/model/companions.h"
#include "lib/formats/model/data_fit.h"
#include "lib/formats/tensors/training_data.h"
#include "lib/job/hub_name.h"
#include "lib/process/cores.h"
#include "lib/process/python_helper.h"
#include "lib/process/scratch_folder.h"
#include "lib/storage/anywhere.h"
#include "lib/training/fit.h"
#include "trainer-image/runtime/rank/converted_model.h"
#include "trainer-image/runtime/rank/inputs.h"

namespace deepscale {
namespace {

constexpr const char* kTokensName = "tokens.npy";

bool uses_bucket(const TrainSpec& spec, const OutputFolder& folder) {
  return folder.is_in_bucket() || is_s3(text_at(spec.model, "")) ||
         std::ranges::any_of(spec.data.paths(), is_s3);
}

bool holds_tokens(const std::string& path) { return are_all(FileKind::kTokens, existing_data_files(path)); }

/// In a pod, the operator tells the container's limit.
int cores_of_node(const RankEnvironment& place) {
  const int nodes_here = place.ranks_on_machine() / place.local_world_size;
  const int here = std::max(1, usable_cores() / nodes_here);
  return std::clamp(parse_number<int>(variable("DEEPSCALE_CORES")).value_or(here), 1, here);
}

}  // namespace

bool needs_preparation(const TrainSpec& spec, const OutputFolder& folder) {
  if (uses_bucket(spec, folder) || is_on_hub(spec.model) ||
      is_converted_first(text_at(spec.model, ""), folder) || !spec.data.chat_template.empty())
    return true;
  const bool may_have_tokenizer = fs::is_directory(text_at(spec.model, ""));
  return std::ranges::any_of(spec.data.paths(), [&](const std::string& path) {
    const fs::path file = token_path(path);
    if (!fs::is_regular_file(file)) return true;
    if (kind_of(file) == FileKind::kTokens) return false;
    return may_have_tokenizer || needs_conversion(FileRange::open(file), TextForm::kPlain);
  });
}

Preparation::Preparation(HostGroup everyone, RankEnvironment place, OutputFolder folder, const Events& events)
    : everyone_(std::move(everyone)),
      place_(std::move(place)),
      folder_(std::move(folder)),
      on_progress_(std::bind_front(&Events::working, &events)) {}

TrainSpec Preparation::prepare(TrainSpec spec) const {
  const Json plan = Json::parse(everyone_.text_of_rank_0(place_.rank == 0 ? to_text(survey(spec)) : ""));
  if (plan.contains("draft")) tokenize(plan);
  spec.model = plan["model"];
  for (size_t i = 0; DataSource& source : spec.data.sources) source.path = plan["paths"][i++];
  if (!spec.data.validation_path.empty()) spec.data.validation_path = plan["paths"].back();
  return spec;
}

Json Preparation::survey(TrainSpec spec) const {
  const DataSpec& data = spec.data;
  const std::vector<std::string> paths = data.paths();
  // Before the download, so that a wrong path does not show only after it.
  std::vector<size_t> raw;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!holds_tokens(paths[i])) raw.push_back(i);
  }
  if (is_on_hub(spec.model)) spec.model = download(spec);
  if (const fs::path given = text_at(spec.model, ""); is_converted_first(given, folder_))
    spec.model = convert_model(given, folder_, place_, on_progress_).string();
  Json plan = {{"model", spec.model}, {"paths", paths}};
  const auto model = raw.empty() ? nullptr : std::make_unique<const ModelSource>(spec.model);
  if (!model || takes_text_as_bytes(data, *model)) {
    if (!data.chat_template.empty()) {
      throw InputError(
          model ? "train.data.chatTemplate: has no effect, since text is read as bytes for this model. "
                  "Remove it"
                : "train.data.chatTemplate: has no effect on data that is tokenized already. Remove it");
    }
    for (const size_t i : raw) index_texts(existing_data_files(paths[i]), reading_in(folder_, on_progress_));
    return plan;
  }

  check_layout(model->config(), spec);
  Json request = {{"do", "survey"},
                  {"model", model->folder().string()},
                  {"length", sequence_length_of(data, model->config())},
                  {"chat_template", data.chat_template},
                  {"validation", data.validation_path},
                  {"validation_fraction", data.validation_fraction},
                  {"store", token_store(folder_).string()},
                  {"run", place_.run},
                  {"attempt", place_.attempt},
                  {"nodes", place_.world_size / place_.local_world_size}};
  for (const size_t i : raw) request["paths"].push_back(paths[i]);
  const Json answer = uses_bucket(spec, folder_) ? Json{{"tokens", tokenize_alone(request)}} : ask(request);
  for (size_t i = 0; i < raw.size(); ++i) plan["paths"][raw[i]] = answer.at("tokens").at(i);
  if (answer.contains("work")) plan.update(answer["work"]);
  return plan;
}

std::string Preparation::download(const TrainSpec& spec) const {
  const auto download_for = [&](const fs::path& output) -> fs::path {
    const HubModel model = look_up_on_hub(spec.model, output);
    if (!model.folder.empty()) return model.folder;
    check_layout(model.config, spec);
    return ask({{"do", "download"}, {"model", spec.model}, {"output", output.string()}}).get<std::string>();
  };
  return folder_.is_in_bucket() ? keep_hub_model(spec.model, folder_, place_, download_for, on_progress_)
                                : download_for(folder_.root());
}

std::vector<std::string> Preparation::tokenize_alone(Json request) const {
  const std::vector<std::string> paths = request["paths"];
  const std::string model = request["model"];
  const std::string chat_template = request["chat_template"];
  std::error_code is_the_template;
  std::string inputs = to_text(
      {request["length"], request["validation_fraction"], request["validation"],
       fs::is_regular_file(chat_template, is_the_template) ? read_file(chat_template) : chat_template});
  for (const auto& [name, text] : read_companions(model)) inputs += name.string() + checksum(bytes_of(text));
  for (const std::string& path : paths) {
    const anywhere::KeepListings listings;
    inputs += "\n";
    for (const fs::path& file : data_files(path)) inputs += file_stamp(file);
  }
  std::vector<std::string> tokens;
  tokens.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i)
    tokens.push_back(token_store(folder_) / formatted("{}-{}", checksum(bytes_of(inputs)), i) / kTokensName);
  if (std::ranges::all_of(tokens, anywhere::is_regular_file)) return tokens;

  const ScratchFolder room;
  const LocalCopies copies(room.path(), on_progress_);
  for (Json& path : request["paths"]) path = copies.of_data(path);
  request.update({{"model", copies.of_tokenizer(model)},
                  {"validation", copies.place_of(request["validation"])},
                  {"store", (room.path() / "tokens").string()},
                  {"nodes", 1}});
  const Json answer = ask(request, &copies);
  ask({{"do", "pack"}, {"draft", text_at(answer, "work.draft")}, {"cores", cores_of_node(place_)}}, &copies);
  for (size_t i = 0; i < paths.size(); ++i) {
    const fs::path made = answer.at("tokens").at(i).get<std::string>();
    copy_folder(made.parent_path(), fs::path(tokens[i]).parent_path(), kTokensName, on_progress_);
  }
  return tokens;
}

bool Preparation::takes_text_as_bytes(const DataSpec& data, const ModelSource& model) const {
  if (!has_tokenizer(model.folder()) || bytes_in_checkpoint(data, folder_, on_progress_)) return true;
  return has_byte_tokenizer(model) && std::ranges::all_of(data.paths(), [](const std::string& path) {
           return holds_tokens(path) || are_all(FileKind::kProse, data_files(path));
         });
}

// The first rank of each node encodes a share, on all of that node's cores. A single share is encoded as it
// is packed.
void Preparation::tokenize(const Json& plan) const {
  const int64_t shares = integer_at(plan, "shares");
  const int node = place_.rank / place_.local_world_size;
  if (shares > 1) {
    if (place_.local_rank == 0 && node < shares)
      ask({{"do", "encode"}, {"draft", plan["draft"]}, {"share", node}, {"cores", cores_of_node(place_)}});
    everyone_.barrier();
  }
  if (place_.rank == 0) ask({{"do", "pack"}, {"draft", plan["draft"]}, {"cores", cores_of_node(place_)}});
  everyone_.barrier();
}

Json Preparation::ask(const Json& request, const LocalCopies* copies) const {
  const auto for_user = [&](const std::string& text) {
    return copies != nullptr ? copies->with_urls(text) : text;
  };
  try {
    return ask_python(request, on_progress_, [&](const std::string& line) {
      std::cout << for_user(line) + '\n' << std::flush;
    });
  } catch (const InputError& error) {
    throw InputError(for_user(error.what()));
  }
}

void remove_unused_tokens(const TrainSpec& spec, const OutputFolder& folder, const Claimant& claimant) {
  if (folder.is_in_bucket())
    return remove_unused_objects(folder, claimant, token_store(folder), spec.data.paths(), kTokensName);
  std::error_code ignored;  // a lost attempt may hold files open on NFS, and the next start tries again
  const fs::path store = token_store(folder);
  const fs::path passing = store / "unused";
  fs::remove_all(passing, ignored);
  for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(store, ignored), {})) {
    const auto is_used = [&](const std::string& path) { return is_inside(path, entry); };
    if (std::ranges::any_of(spec.data.paths(), is_used)) continue;
    fs::rename(entry, passing, ignored);  // so that half of it is never left under its name
    fs::remove_all(passing, ignored);
  }
}

}  // namespace deepscale
