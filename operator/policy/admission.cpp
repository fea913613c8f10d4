#include "operator/policy/admission.h"

#include "lib/base/format.h"

namespace deepscale::op {
namespace {

// A claim in the same `kubectl apply` may come after the job.
constexpr Seconds kClaimPatience{5};

}  // namespace

bool reject_new_job(Decision& decision, const Observation& seen) {
  const Job& job = seen.job;
  if (job.status.phase != Phase::kNew) return false;
  if (!job.problem.empty()) {
    decision.fail(reasons::kInvalidJob, job.problem);
  } else if (!seen.output_conflict.empty()) {
    decision.fail(
        reasons::kOutputInUse,
        formatted("spec.outputDir: the unfinished job {} also writes to {}. Choose another outputDir",
                  seen.output_conflict, job.spec.output_dir));
  } else if (job.pod_template.names_vanishing_output) {
    decision.fail(reasons::kInvalidJob,
                  "spec.volume: the job uses {outputDir} but has no volume, so its output would be lost. Set "
                  "spec.volume.claimName, or an outputDir on a volume of the template");
  }
  return decision.status.is_finished();
}

bool check_volume(Decision& decision, const Observation& seen) {
  const Job& job = seen.job;
  const std::string& claim = job.pod_template.output_claim;
  if (claim.empty() || (job.status.phase != Phase::kNew && job.status.phase != Phase::kPending)) return true;
  if (seen.output_volume == VolumeAccess::kMissing && seen.now - job.created > kClaimPatience) {
    decision.fail(
        reasons::kNoSuchClaim,
        formatted("spec.volume.claimName: the namespace {} has no PersistentVolumeClaim {}. Create it or "
                  "correct the name, then delete the job and apply it again",
                  job.ns, claim));
  } else if (seen.output_volume == VolumeAccess::kMissing || seen.output_volume == VolumeAccess::kUnknown) {
    decision.set_phase(Phase::kPending, reasons::kWaiting, formatted("looking for the claim {}", claim));
  } else if (seen.output_volume == VolumeAccess::kSingleNode && job.spec.nodes + job.spec.spare_nodes > 1) {
    decision.fail(
        reasons::kClaimNotShared,
        formatted("spec.volume.claimName: {} is not ReadWriteMany, so {} nodes cannot share it. Use a claim "
                  "that is, or one node",
                  claim, job.spec.nodes + job.spec.spare_nodes));
  } else {
    return true;
  }
  return false;
}

}  // namespace deepscale::op
