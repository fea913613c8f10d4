#include "lib/process/waiter.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

namespace deepscale {

Waiter::Waiter(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  // A signal that the parent ignored would still be dropped, and with SIGCHLD the exit codes.
  for (const int number : {SIGCHLD, SIGTERM}) std::signal(number, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  signals_ = Descriptor(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
  wakes_ = Descriptor(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!signals_ || !wakes_)
    throw std::system_error(errno, std::generic_category(), "cannot wait for signals");
}

void Waiter::wake() const { eventfd_write(wakes_.get(), 1); }

std::vector<int> Waiter::wait(const std::vector<int>& descriptors, std::chrono::milliseconds timeout) const {
  std::vector<pollfd> watched = {{signals_.get(), POLLIN, 0}, {wakes_.get(), POLLIN, 0}};
  for (const int descriptor : descriptors) watched.push_back({descriptor, POLLIN, 0});
  poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));

  eventfd_t wakes = 0;
  eventfd_read(wakes_.get(), &wakes);
  std::vector<int> arrived;
  signalfd_siginfo info{};
  while (read(signals_.get(), &info, sizeof info) > 0) arrived.push_back(static_cast<int>(info.ssi_signo));
  return arrived;
}

}  // namespace deepscale
