#include "operator/resources/job.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace deepscale::op {

Job read_job(Json object, const PodDefaults& defaults) {
  Job job{.defaults = defaults};
  job.ns = text_at(object, "metadata.namespace");
  job.name = text_at(object, "metadata.name");
  job.uid = text_at(object, "metadata.uid");
  job.created = parse_time(text_at(object, "metadata.creationTimestamp")).value_or(Time());
  job.is_deleted = !at_path(object, "metadata.deletionTimestamp").is_null();
  if (const int64_t ttl = integer_at(object, "spec.ttlSecondsAfterFinished", -1); ttl >= 0)
    job.ttl = Seconds(ttl);
  job.status = parse_status(at_path(object, "status"));
  try {
    job.spec = job.written_spec = parse_job(object);
    const std::optional<PlanStatus>& plan = job.status.plan;
    job.is_planned = plan && plan->basis == plan_basis(job.spec);
    if (job.is_planned) job.spec = with_plan(job.spec, *plan);
    job.pod_template = make_pod_template(job.spec, job.uid, defaults);
    if (plan && plan->choice)  // pods carry the choice, so another one needs new pods
      job.pod_template.hash = short_hash(job.pod_template.hash + to_text(to_json(*plan->choice)), 10);
  } catch (const InputError& error) {
    job.problem = error.what();
  } catch (const Json::exception& error) {
    job.problem = std::string("spec.template: a field has the wrong type for a pod. ") + error.what();
  }
  job.object = std::move(object);
  return job;
}

}  // namespace deepscale::op
