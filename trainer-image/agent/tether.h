#pragma once

#include <thread>

#include "agent/board.h"
#include "agent/options.h"

namespace deepscale::agent {

/// Halts the ranks of a node that is cut off, before their replacements start. isolation.h says when.
class Tether {
 public:
  Tether(const Options& options, Board& board);

 private:
  void keep_searching(const std::stop_token& stop);
  void search(const Board::View& view);
  /// A search blocks for seconds, so the time is kept by another thread.
  void keep_time(const std::stop_token& stop);
  void halt_those_before(const Directive& assignment) const;

  const Options& options_;
  Board& board_;
  bool has_reached_api_server_ = false;
  std::jthread searcher_;
  std::jthread timekeeper_;
};

}  // namespace deepscale::agent
