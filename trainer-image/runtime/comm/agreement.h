#pragma once

// For programs whose ranks cannot be trusted to do alike: what goes wrong on one is thrown on all, so that
// none is left waiting.

#include "lib/training/host_group.h"
#include "trainer-image/runtime/comm/rendezvous.h"

namespace deepscale {

/// Another rank has thrown something other than an InputError. The ranks are still in step.
class RankFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Returns if no rank has a `failure`. Else a rank throws its own, and the others an InputError or a
/// RankFailed with the first one's text. A PeerLost gives way to whatever explains it.
void share_failure(const HostGroup& group, const std::exception_ptr& failure);

/// Calls `work`, and shares what it throws.
void together(const HostGroup& group, const std::function<void()>& work);

/// Begins a call that all ranks must make. Throws InputError if they name different ones, and else shares
/// `failure`. Returns every rank's `value`.
std::vector<double> begin_call(const HostGroup& group, const std::string& call,
                               const std::exception_ptr& failure = {}, double value = 0);

/// Throws an InputError, which begins with `problem` and shows the first line that differs, unless all ranks
/// give the same lines.
void check_alike(const HostGroup& group, const std::vector<std::string>& lines, std::string_view problem);

}  // namespace deepscale
