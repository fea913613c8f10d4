#pragma once

#include <string>

#include "lib/recovery/rank_protocol.h"

namespace deepscale::cli {

/// The progress bar, in at most `width` columns. `seconds_left` is negative if unknown.
std::string progress_line(const Progress& progress, double seconds_left, size_t width);

/// Standard error, with a progress bar below the lines where that is a terminal.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  ~Console();

  void print(const std::string& line);
  void show(const Progress& progress, double seconds_left);

 private:
  bool is_terminal_;
  std::string bar_;
};

}  // namespace deepscale::cli
