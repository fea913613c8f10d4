#include "lib/formats/output/bucket_export.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/storage/anywhere.h"
#include "lib/storage/checksum.h"

namespace deepscale {
namespace {

/// Its key in Head::exports, which has {"checkpoint": ..., "files": {name: checksum}}.
std::string export_key(const BucketClaim& claim, Export kind) {
  return export_path(claim.folder(), kind).filename();
}

std::string export_mark(const BucketClaim& claim, int64_t step, const std::string& settings) {
  return formatted("{} {} {}", step, claim.head().checkpoints[step], settings);
}

/// By their names within the folder, with their notes.
std::map<std::string, ObjectInfo> find_objects(const fs::path& folder, const std::set<std::string>& names) {
  std::map<std::string, ObjectInfo> found;
  for (const ObjectInfo& listed : list_objects(folder, true).objects) {
    const std::string name = listed.url.lexically_relative(folder);
    const auto object = names.contains(name) ? find_object(listed.url) : std::nullopt;
    if (object) found[name] = *object;
  }
  return found;
}

fs::path copy_aside(const fs::path& url) {
  for (int number = 1;; ++number) {
    fs::path aside = formatted("{}.replaced-{}", url.string(), number);
    if (anywhere::exists(aside)) continue;
    anywhere::copy_file(url, aside);
    return aside;
  }
}

}  // namespace

bool is_exported_to_bucket(const BucketClaim& claim, int64_t step, const std::string& settings, Export kind) {
  const Json record = at_path(claim.head().exports, export_key(claim, kind));
  if (text_at(record, "checkpoint") != export_mark(claim, step, settings)) return false;
  std::set<std::string> names;
  for (const auto& [name, sum] : at_path(record, "files").items()) names.insert(name);
  return find_objects(export_path(claim.folder(), kind), names).size() == names.size();
}

void abort_earlier_uploads(const BucketClaim& claim, const fs::path& folder) {
  const std::vector<OpenUpload> uploads = list_uploads(folder);
  if (!uploads.empty()) claim.check_current();  // after the listing, which so has none of a successor's
  for (const OpenUpload& upload : uploads) abort_upload(upload);
}

void complete_export(const StagedObjects& staged, const std::set<std::string>& left_out) {
  for (const bool is_last : {false, true}) {
    for (const auto& [name, file] : staged.files()) {
      if (opens_weights(name) == is_last && !left_out.contains(name)) file.upload->complete();
    }
  }
}

std::vector<fs::path> export_to_bucket(BucketClaim& claim, int64_t step, const std::string& settings,
                                       Export kind, const std::function<void(StagedObjects&)>& write) {
  const fs::path folder = export_path(claim.folder(), kind);
  const std::string key = export_key(claim, kind);
  abort_earlier_uploads(claim, folder);
  StagedObjects staged(folder);
  write(staged);

  const Json earlier = at_path(claim.head().exports, key + ".files");
  Json files = Json::object();
  std::set<std::string> names = {kWholeWeightsName, kWeightsIndexName};
  for (const auto& [name, file] : staged.files()) files[name] = file.checksum;
  Json both = files;
  for (const auto& [name, sum] : earlier.items()) both[name] = sum;
  for (const auto& [name, sum] : both.items()) names.insert(name);

  std::vector<fs::path> in_the_way;
  std::vector<fs::path> withdrawn;
  std::set<std::string> edited;
  std::optional<Upload> blank_index;
  for (const auto& [name, object] : find_objects(folder, names)) {
    const bool is_fresh = files.contains(name);
    if (object.note == StagedObjects::note_of(name)) {
      if (!is_fresh) withdrawn.push_back(object.url);
      // It must not name a mix of old and new files, and no successor could stop a deletion of it.
      if (is_fresh && name == kWeightsIndexName)
        blank_index.emplace(object.url, object.note).send(bytes_of("{}"));
    } else if (is_fresh && !holds_weights(name) && earlier.contains(name) && earlier[name] == files[name]) {
      edited.insert(name);  // and we have nothing new to say
    } else if (is_fresh && checksum_of(FileRange(object)) != files[name].get<std::string>()) {
      in_the_way.push_back(object.url);
    } else if (name == kWholeWeightsName && files.contains(kWeightsIndexName)) {
      in_the_way.push_back(object.url);  // transformers would prefer it to the index
      withdrawn.push_back(object.url);
    }
  }
  // From here on, a successor finds all our uploads and aborts them.
  claim.change([&](Head& head) { head.exports[key] = {{"files", both}}; });
  for (fs::path& url : in_the_way) url = copy_aside(url);
  if (blank_index) blank_index->complete();
  remove_objects(withdrawn);
  complete_export(staged, edited);
  const std::string mark = export_mark(claim, step, settings);
  claim.change([&](Head& head) { head.exports[key] = {{"checkpoint", mark}, {"files", files}}; });
  return in_the_way;
}

}  // namespace deepscale
