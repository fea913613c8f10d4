#include "cli/remote/pod_session.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "cli/remote/volume_pod.h"
#include "lib/base/format.h"
#include "lib/volume/service.h"

namespace deepscale::jobs {

PodSession::PodSession(Cluster& cluster, const Json& pod, std::chrono::seconds patience,
                       const std::stop_token& stop)
    : cluster_(cluster),
      pod_name_(name_of(pod)),
      patience_(patience),
      on_stop_(stop, [this] { stop_.request_stop(); }) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  socket_ = Descriptor(ends[0]);
  Descriptor theirs(ends[1]);
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);  // or a write to a lost node would outlast the patience
  const Json& container = agent_container(pod);
  const kube::ContainerName where{namespace_of(pod), pod_name_, text_at(container, "name")};
  const std::vector<std::string> command = {container.at("command").at(0), "volume"};
  relay_ = std::async(std::launch::async, [this, where, command, theirs = std::move(theirs)]() mutable {
    const Descriptor closed_at_the_end = std::move(theirs);
    cluster_.client().exec(where, command, closed_at_the_end.get(), stop_.get_token());
  });
}

volume::Message PodSession::call(const volume::Message& request) {
  std::string cause;
  try {
    return volume::call_over(socket_.get(), request, patience_);
  } catch (const volume::Disconnected& error) {
    cause = error.what();
  }
  cluster_.interrupt().check();
  try {
    if (relay_.valid() && relay_.wait_for(std::chrono::milliseconds(500)) == std::future_status::ready)
      relay_.get();
  } catch (const kube::ApiError& error) {
    if (error.forbidden()) throw;
    cause = error.what();
  }
  throw volume::Disconnected(formatted("pod {}: {}", pod_name_, cause));
}

}  // namespace deepscale::jobs
