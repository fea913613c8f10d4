#pragma once

#include <deque>
#include <string>

#include "trainer-image/agent/record/recorder.h"

namespace deepscale::agent {

/// One process's output: printed with its mark, recorded, and its end kept to explain a failure.
class Transcript {
 public:
  /// `rank` is the one that the lines are recorded under.
  Transcript(Recorder& recorder, std::string mark, int rank)
      : recorder_(recorder), mark_(std::move(mark)), rank_(rank) {}

  void add(std::string line);
  std::string last_lines() const;

 private:
  Recorder& recorder_;
  std::string mark_;
  int rank_;
  std::deque<std::string> last_lines_;
};

/// Prints and records a line of the agent's own.
void say(Recorder& recorder, std::string line);

}  // namespace deepscale::agent
