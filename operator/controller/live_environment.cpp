#include "operator/controller/live_environment.h"

#include <atomic>
#include <future>
#include <thread>

namespace deepscale::op {
namespace {

constexpr size_t kCallsAtOnce = 16;

class ThreadTask : public Task {
 public:
  ThreadTask(Environment::Work work, std::function<void()> on_end)
      : thread_([this, work = std::move(work), on_end = std::move(on_end)](const std::stop_token& stop) {
          work(stop);
          end_.set_value();
          if (on_end) on_end();
        }) {}

  bool ends_within(std::chrono::milliseconds time) override {
    return ended_.wait_for(time) == std::future_status::ready;
  }

 private:
  std::promise<void> end_;
  std::future<void> ended_ = end_.get_future();
  std::jthread thread_;  // last, so that it stops before the rest is destroyed
};

}  // namespace

LiveEnvironment::LiveEnvironment(kube::Client& client, std::string address, int port,
                                 std::function<bool()> may_act, std::function<void()> wake)
    : client_(client),
      may_act_(std::move(may_act)),
      wake_(std::move(wake)),
      fleet_(
          {.address = std::move(address), .port = port, .on_news = [this](const std::string&) { wake_(); }}) {
}

std::unique_ptr<Task> LiveEnvironment::start(Work work, bool wakes) {
  return std::make_unique<ThreadTask>(std::move(work), wakes ? wake_ : nullptr);
}

void LiveEnvironment::in_parallel(size_t count, const std::function<void(size_t)>& each) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(std::min(count, kCallsAtOnce));
  std::vector<std::jthread> threads;
  threads.reserve(failures.size());
  for (std::exception_ptr& failure : failures) {
    threads.emplace_back([&] {
      try {
        for (size_t index = next++; index < count; index = next++) each(index);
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

void LiveEnvironment::direct(const rpc::JobIdentity& job, const AgentOrders& orders,
                             std::optional<Seconds> halt_after) {
  fleet_.direct(job, orders.endpoints, orders.directive, {orders.predecessors, halt_after});
  if (orders.asks_all) fleet_.ask_all(job.uid);
}

}  // namespace deepscale::op
