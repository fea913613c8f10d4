#include "operator/controller/pod_writer.h"

#include "operator/controller/resources.h"
#include "operator/resources/node_request.h"

namespace deepscale::op {
namespace {

/// Names change with each try, and a message that changed with them would fill the Events.
std::string without_name(const std::string& message) {
  constexpr std::string_view kForbidden = "\" is forbidden: ";
  const size_t found = message.find(kForbidden);
  return found == std::string::npos ? message : message.substr(found + kForbidden.size());
}

}  // namespace

std::optional<Json> create_once(Environment& env, const kube::Resource& resource, const std::string& ns,
                                Json object) {
  try {
    return env.create(resource, ns, std::move(object));
  } catch (const kube::ApiError& error) {
    if (!error.already_exists()) throw;
    return std::nullopt;
  }
}

Refusal refusal_for(const kube::ApiError& error, Time now) {
  return {error.invalid() || error.code() == 400, without_name(error.what()), now};
}

PodWriter::PodWriter(Environment& env, Job job, std::string job_key, PodChanges changes)
    : env_(env), job_(std::move(job)), job_key_(std::move(job_key)), changes_(std::move(changes)) {
  const auto work = [this](const std::stop_token& stop) {
    try {
      write_all(stop);
    } catch (...) {
      result_.failure = std::current_exception();
    }
  };
  task_ = env.start(work, true);
}

void PodWriter::write_all(const std::stop_token& stop) {
  write_each(changes_.remove.size(), stop, [this](size_t index) { remove(changes_.remove[index]); });
  try {
    write_each(changes_.create.empty() ? 0 : 1, stop, [this](size_t) {
      create_once(env_, kSecrets, job_.ns, key_secret_object(job_, job_.pod_template.key_secret, job_key_));
    });
    write_each(changes_.create.size(), stop,
               [this](size_t index) { create(pod_object(job_, changes_.create[index], changes_.group)); });
  } catch (const kube::ApiError& error) {
    if (error.code() == 0 || error.conflict()) throw;  // a quota that is being updated has refused nothing
    result_.refusal = refusal_for(error, env_.now());
  }
  write_each(changes_.label.size(), stop, [this](size_t index) { set_label(changes_.label[index]); });
  try {
    write_each(changes_.request.size(), stop,
               [this](size_t index) { create(request_object(job_, changes_.request[index])); });
  } catch (const kube::ApiError& error) {
    if (error.code() == 0 || error.conflict()) throw;
    result_.request_refusal = refusal_for(error, {}).message;
  }
}

void PodWriter::write_each(size_t count, const std::stop_token& stop,
                           const std::function<void(size_t)>& write) {
  const auto may_write = [&] { return !stop.stop_requested() && env_.may_act(); };
  if (count == 0 || !may_write()) return;
  write(0);  // alone, since what is wrong with one is mostly wrong with all
  env_.in_parallel(count - 1, [&](size_t index) {
    if (may_write()) write(index + 1);
  });
}

void PodWriter::remove(const PodDeletion& deletion) {
  // Never 0, which would drop the object while its container may still be running.
  const auto grace = deletion.may_save ? std::nullopt : std::optional<int64_t>(1);
  env_.remove(kPods, job_.ns, deletion.name, {.uid = deletion.uid, .grace_seconds = grace});
  const std::scoped_lock lock(mutex_);
  result_.removed.push_back(deletion);
}

void PodWriter::create(Json wanted) {
  const auto object = create_once(env_, kPods, job_.ns, std::move(wanted));
  std::optional<Pod> pod = object ? std::optional(parse_pod(*object)) : std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (pod) result_.created.push_back(std::move(*pod));
  if (!pod) result_.met_existing_pod = true;
}

void PodWriter::set_label(const RankLabel& label) {
  try {
    env_.merge_patch(kPods, job_.ns, label.name, rank_label_patch(label));
  } catch (const kube::ApiError& error) {
    if (!error.not_found()) throw;
  }
  const std::scoped_lock lock(mutex_);
  result_.ranked.push_back(label);
}

}  // namespace deepscale::op
