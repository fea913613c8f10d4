#include "lib/formats/output/durable_store.h"

#include "lib/formats/output/bucket_store.h"
#include "lib/formats/output/folder_store.h"

namespace deepscale {

std::unique_ptr<DurableStore> open_durable_store(const OutputFolder& folder, const Claimant& claimant,
                                                 const HostGroup& users, int64_t keep,
                                                 const OnProgress& on_progress) {
  if (users.rank() != 0) {
    const int64_t told = std::stoll(users.text_of_rank_0(""));
    if (folder.is_in_bucket()) return std::make_unique<BucketStore>(folder, told, users, keep, on_progress);
    return std::make_unique<FolderStore>(Generation(folder, claimant.run, told), users, keep, on_progress);
  }
  if (folder.is_in_bucket()) {
    auto store = std::make_unique<BucketStore>(folder, claimant, users, keep, on_progress);
    users.text_of_rank_0(std::to_string(store->generation()));
    return store;
  }
  const Generation claimed = Generation::claim(folder, claimant, on_progress);
  auto store = std::make_unique<FolderStore>(claimed, users, keep, on_progress);
  users.text_of_rank_0(std::to_string(claimed.number()));
  return store;
}

}  // namespace deepscale
