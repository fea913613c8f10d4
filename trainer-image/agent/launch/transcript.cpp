#include "trainer-image/agent/launch/transcript.h"

#include <iostream>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "trainer-image/agent/launch/nccl_log.h"

namespace deepscale::agent {
namespace {

constexpr size_t kLastLinesKept = 5;

}  // namespace

void Transcript::add(std::string line) {
  line = recorder_.record(rank_, std::move(line));
  std::cout << formatted("[{}] {}\n", mark_, line) << std::flush;
  if (is_nccl_info(line)) return;  // those of its shutdown would bury the error
  last_lines_.push_back(shorten(line, 300));
  if (last_lines_.size() > kLastLinesKept) last_lines_.pop_front();
}

std::string Transcript::last_lines() const { return join({last_lines_.begin(), last_lines_.end()}, "\n"); }

void say(Recorder& recorder, std::string line) {
  Transcript(recorder, "agent", kAgentAsRank).add(std::move(line));
}

}  // namespace deepscale::agent
