#include "trainer-image/agent/lease/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "lib/base/format.h"
#include "lib/formats/output/heartbeat.h"

namespace deepscale::agent {
namespace {

constexpr std::string_view kLeasePrefix = "lease-";
constexpr std::string_view kReleasedPrefix = "released-";
constexpr std::string_view kHeartbeatsPrefix = "heartbeats-";
constexpr std::array<std::string_view, 3> kActivitySuffixes = {".idle", ".running", ".terminating"};

/// Creates the file, or gives it the volume's present time.
void touch(const fs::path& file) {
  if (utimensat(AT_FDCWD, file.c_str(), nullptr, 0) == 0) return;
  fs::create_directories(file.parent_path());
  if (!Descriptor(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)))
    throw fs::filesystem_error("open", file, {errno, std::generic_category()});
}

}  // namespace

fs::path LeaseFiles::entry(std::string_view prefix, int64_t number) const {
  return folder_ / formatted("{}{}", prefix, number);
}

// NFS remembers for a while that a name is missing, but checks a folder whenever that is opened.
Lease LeaseFiles::latest() const {
  const std::vector<int64_t> numbers = numbered_entries(folder_, kLeasePrefix);
  if (numbers.empty()) return {};
  const int64_t number = numbers.front();
  return {number, read_claimant(entry(kLeasePrefix, number)), fs::exists(entry(kReleasedPrefix, number))};
}

std::vector<Beat> LeaseFiles::beats(int64_t number, const std::set<std::string>& except_of_pods) const {
  std::vector<Beat> found;
  const fs::path folder = entry(kHeartbeatsPrefix, number);
  if (!fs::exists(folder)) return found;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (except_of_pods.contains(file.stem())) continue;
    const auto* suffix = std::ranges::find(kActivitySuffixes, file.extension().string());
    // One that has gone since the listing has no time. Its agent may live on, with another activity.
    const std::chrono::nanoseconds time = last_beat(file);
    if (suffix == kActivitySuffixes.end() || (time.count() != 0 && is_long_ago(time))) continue;
    found.push_back({file.stem(), static_cast<Activity>(suffix - kActivitySuffixes.begin()), time});
  }
  return found;
}

void LeaseFiles::try_to_create(int64_t number, const Claimant& holder) {
  beat(number, Activity::kIdle);  // first, since a lease with no heartbeat is free
  const fs::path file = entry(kLeasePrefix, number);
  try {
    write_new_file(file, claim_text(holder));  // NFS reports a full disk only at the sync
  } catch (const fs::filesystem_error& error) {
    if (error.code() == std::errc::file_exists) return;
    std::error_code ignored;
    fs::remove(file, ignored);  // a full disk leaves it empty
    throw;
  }
  for (const std::string_view prefix : {kLeasePrefix, kReleasedPrefix, kHeartbeatsPrefix}) {
    for (const int64_t earlier : numbered_entries(folder_, prefix)) {
      std::error_code ignored;
      if (earlier < number - 1) fs::remove_all(entry(prefix, earlier), ignored);
    }
  }
}

void LeaseFiles::mark_released(int64_t number) const { touch(entry(kReleasedPrefix, number)); }

std::chrono::nanoseconds LeaseFiles::beat(int64_t number, Activity activity) {
  const fs::path file = entry(kHeartbeatsPrefix, number) /
                        formatted("{}{}", pod_uid_, kActivitySuffixes.at(static_cast<size_t>(activity)));
  touch(file);
  if (file != heartbeat_) remove_heartbeat();
  heartbeat_ = file;
  return last_beat(file);
}

bool LeaseFiles::has_lost_heartbeat() const { return !heartbeat_.empty() && !fs::exists(heartbeat_); }

void LeaseFiles::remove_heartbeat() {
  std::error_code ignored;
  if (!heartbeat_.empty()) fs::remove(std::exchange(heartbeat_, {}), ignored);
}

}  // namespace deepscale::agent
