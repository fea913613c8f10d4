#include "operator/controller/pod_writer.h"

#include <atomic>

#include "operator/controller/resources.h"

namespace deepscale::op {
namespace {

constexpr size_t kWritesAtOnce = 16;

/// Names change with each try, and a message that changed with them would fill the Events.
std::string without_name(const std::string& message) {
  constexpr std::string_view kForbidden = "\" is forbidden: ";
  const size_t found = message.find(kForbidden);
  return found == std::string::npos ? message : message.substr(found + kForbidden.size());
}

}  // namespace

std::optional<Json> create_once(kube::Client& client, const kube::Resource& resource, const std::string& ns,
                                const Json& object) {
  try {
    return client.create(resource, ns, object);
  } catch (const kube::ApiError& error) {
    if (!error.already_exists()) throw;
    return std::nullopt;
  }
}

Refusal refusal_for(const kube::ApiError& error, Time now) {
  return {error.invalid() || error.code() == 400, without_name(error.what()), now};
}

PodWriter::PodWriter(kube::Client& client, Job job, std::string job_key, PodChanges changes,
                     std::function<bool()> may_act, std::function<void()> on_end)
    : client_(client),
      job_(std::move(job)),
      job_key_(std::move(job_key)),
      changes_(std::move(changes)),
      may_act_(std::move(may_act)),
      thread_([this, on_end = std::move(on_end)](const std::stop_token& stop) {
        try {
          write_all(stop);
        } catch (...) {
          result_.failure = std::current_exception();
        }
        std::unique_lock lock(mutex_);
        has_ended_ = true;
        lock.unlock();
        ended_.notify_all();
        on_end();
      }) {}

bool PodWriter::ends_within(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, time, [this] { return has_ended_; });
}

PodWrites PodWriter::take_result() {
  thread_.join();
  return std::move(result_);
}

void PodWriter::write_all(const std::stop_token& stop) {
  write_each(changes_.remove.size(), stop, [this](size_t index) { remove(changes_.remove[index]); });
  try {
    write_each(changes_.create.empty() ? 0 : 1, stop, [this](size_t) {
      create_once(client_, kSecrets, job_.ns,
                  key_secret_object(job_, job_.pod_template.key_secret, job_key_));
    });
    write_each(changes_.create.size(), stop, [this](size_t index) { create(changes_.create[index]); });
  } catch (const kube::ApiError& error) {
    if (error.code() == 0 || error.conflict()) throw;  // a quota that is being updated has refused nothing
    result_.refusal = refusal_for(error, std::chrono::system_clock::now());
  }
  write_each(changes_.label.size(), stop, [this](size_t index) { set_label(changes_.label[index]); });
}

void PodWriter::write_each(size_t count, const std::stop_token& stop,
                           const std::function<void(size_t)>& write) {
  const auto may_write = [&] { return !stop.stop_requested() && may_act_(); };
  if (count == 0 || !may_write()) return;
  write(0);  // alone, since what is wrong with one is mostly wrong with all
  std::atomic<size_t> next = 1;
  std::vector<std::exception_ptr> failures(std::min(count - 1, kWritesAtOnce));
  std::vector<std::jthread> threads;
  threads.reserve(failures.size());
  for (std::exception_ptr& failure : failures) {
    threads.emplace_back([&] {
      try {
        for (size_t index = next++; index < count && may_write(); index = next++) write(index);
      } catch (...) {
        failure = std::current_exception();
        next = count;
      }
    });
  }
  threads.clear();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void PodWriter::remove(const PodDeletion& deletion) {
  // Never 0, which would drop the object while its container may still be running.
  const auto grace = deletion.may_save ? std::nullopt : std::optional<int64_t>(1);
  client_.remove(kPods, job_.ns, deletion.name, {.uid = deletion.uid, .grace_seconds = grace});
  const std::scoped_lock lock(mutex_);
  result_.removed.push_back(deletion);
}

void PodWriter::create(const NewPod& wanted) {
  const auto object = create_once(client_, kPods, job_.ns, pod_object(job_, wanted, changes_.group));
  std::optional<Pod> pod = object ? std::optional(parse_pod(*object)) : std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (pod) result_.created.push_back(std::move(*pod));
  if (!pod) result_.met_existing_pod = true;
}

void PodWriter::set_label(const RankLabel& label) {
  try {
    client_.merge_patch(kPods, job_.ns, label.name, rank_label_patch(label));
  } catch (const kube::ApiError& error) {
    if (!error.not_found()) throw;
  }
  const std::scoped_lock lock(mutex_);
  result_.ranked.push_back(label);
}

}  // namespace deepscale::op
