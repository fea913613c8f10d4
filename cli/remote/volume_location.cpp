#include "cli/remote/volume_location.h"

#include "cli/remote/cluster.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/paths.h"

namespace deepscale::jobs {
namespace {

constexpr const char* kDefaultMountPath = "/workspace";

Json claim_volume(const std::string& claim) { return {{"persistentVolumeClaim", {{"claimName", claim}}}}; }

}  // namespace

const Json& first_container(const Json& job) {
  const Json& containers = at_path(job, "spec.template.spec.containers");
  return containers.is_array() && !containers.empty() ? containers[0] : at_path(containers, "none");
}

VolumeLocation claim_location(const std::string& claim) {
  return {kDefaultMountPath, claim_volume(claim), {{"mountPath", kDefaultMountPath}}};
}

VolumeLocation output_location(const Json& job) {
  const Json& container = first_container(job);
  const std::string claim = text_at(job, "spec.volume.claimName");
  const std::string mount_path =
      claim.empty() ? "/" : text_at(job, "spec.volume.mountPath", kDefaultMountPath);
  const bool starts_at_volume = !claim.empty() && at_path(job, "spec.train").is_null();
  const fs::path start = starts_at_volume ? mount_path : text_at(container, "workingDir", mount_path);
  VolumeLocation location{.job = job};
  location.folder =
      (start / text_at(job, "spec.outputDir", "runs/" + name_of(job)) / "").lexically_normal().parent_path();

  const auto consider = [&](Json volume, Json mount) {
    const std::string path = text_at(mount, "mountPath");
    if (!is_inside(location.folder, path) || path.size() <= text_at(location.mount, "mountPath").size())
      return;
    location.volume = std::move(volume);
    location.mount = std::move(mount);
  };
  if (!claim.empty()) consider(claim_volume(claim), {{"mountPath", mount_path}});
  for (const Json& mount : at_path(container, "volumeMounts")) {
    for (const Json& volume : at_path(job, "spec.template.spec.volumes")) {
      if (text_at(volume, "name") == text_at(mount, "name")) consider(volume, mount);
    }
  }
  if (location.volume.is_null())
    throw InputError(formatted("{}: its output, {}, is on no volume", name_of(job), location.folder));
  return location;
}

}  // namespace deepscale::jobs
