#include "lib/formats/output/folder_store.h"

#include "lib/base/format.h"
#include "lib/formats/output/shard.h"

namespace deepscale {

FolderStore::FolderStore(Generation generation, HostGroup users, int64_t keep, OnProgress on_progress)
    : generation_(std::move(generation)),
      users_(std::move(users)),
      keep_(keep),
      on_progress_(std::move(on_progress)) {
  if (users_.rank() == 0) heartbeat_.emplace(generation_.claim_file());
}

std::vector<int64_t> FolderStore::list() {
  const std::string own = users_.rank() == 0 ? to_text(generation_.folder().checkpoint_steps()) : "";
  return Json::parse(users_.text_of_rank_0(own));
}

CheckpointReader FolderStore::open(int64_t step) {
  const fs::path folder = generation_.folder().checkpoint(step);
  if (!fs::exists(folder)) {  // no fault of the files, so nothing must be set aside for it
    throw std::runtime_error(
        formatted("rank {} does not see {}, which rank 0 does. Check that all nodes share the volume",
                  users_.rank(), folder.string()));
  }
  return CheckpointReader(folder);
}

std::shared_ptr<Pages> FolderStore::allocate(size_t size) {
  if (!shard_ || shard_->bytes().size() != size) shard_ = std::make_shared<Pages>(size);
  return shard_;
}

void FolderStore::write_shard(const fs::path& path) const {
  constexpr size_t kMostParts = 100;
  constexpr size_t kSmallestPart = 65536;
  const Bytes bytes = shard_->bytes();
  if (bytes.empty()) return;
  const size_t part = std::max(kSmallestPart, bytes.size() / kMostParts);
  OutputFile file(path);
  for (size_t done = 0; done < bytes.size(); done += part) {
    on_progress_("saving a checkpoint", static_cast<int64_t>(done), std::ssize(bytes));
    file.write(bytes.subspan(done, std::min(part, bytes.size() - done)));
  }
  file.sync();
}

void FolderStore::commit(Manifest manifest) {
  if (users_.rank() == 0) generation_.make_room(keep_);
  users_.barrier();  // nobody writes before that
  const int64_t step = manifest.step;
  const fs::path staged = generation_.stage_checkpoint(step);
  try {
    write_shard(staged / shard_name(users_.rank()));
    const std::string whole =
        users_.reduce(shard_manifest_text(std::move(manifest), users_.rank()), merge_manifests);
    if (users_.rank() == 0) {
      write_new_file(staged / kManifestName, whole);
      generation_.publish_checkpoint(step);
      generation_.prune_checkpoints(keep_);
    }
  } catch (const std::exception&) {
    // On a full disk the next start needs the room. The folder stays, or another rank would fail for lack of
    // it.
    std::error_code ignored;
    for (const fs::directory_entry& file : fs::directory_iterator(staged, ignored)) fs::remove(file, ignored);
    throw;
  }
  users_.barrier();  // no rank exits, and so ends the attempt, before it is published
}

bool FolderStore::has_export(int64_t step, const std::string& settings, Export kind) const {
  return is_exported(folder(), step, settings, kind);
}

std::vector<fs::path> FolderStore::put_export(const HostGroup& writers, int64_t step,
                                              const std::string& settings, Export kind, int64_t size,
                                              const std::function<void(NewFiles&)>& write) {
  const bool leads = writers.rank() == 0;
  if (leads && kind == Export::kModel) generation_.make_room(keep_, size);
  writers.barrier();
  const fs::path staged = generation_.stage_model();
  try {
    FilesInFolder files(staged);
    write(files);
    writers.barrier();
    return leads ? publish_model(generation_, step, settings, kind) : std::vector<fs::path>();
  } catch (...) {
    std::error_code ignored;
    if (leads) fs::remove_all(staged, ignored);
    throw;
  }
}

}  // namespace deepscale
