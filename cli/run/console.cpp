#include "cli/run/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <sstream>

#include "lib/base/format.h"
#include "lib/base/printable.h"

namespace deepscale::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string progress_line(const Progress& progress, double seconds_left, size_t width) {
  // A user's program tells only what it likes, and the rest stays 0.
  std::string figures = formatted("step {}", progress.step);
  if (progress.steps > 0) figures += formatted("/{}", progress.steps);
  if (progress.loss != 0) figures += formatted("  loss {:.4f}", progress.loss);
  if (progress.tokens_per_second > 0) figures += formatted("  {:.0f} tokens/s", progress.tokens_per_second);
  if (seconds_left >= 0) {
    const auto seconds = static_cast<int64_t>(seconds_left);
    figures += formatted("  {}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60);
  }
  if (progress.steps <= 0 || width < figures.size() + 8) return figures.substr(0, width);
  const size_t cells = std::min<size_t>(width - figures.size() - 3, 40);
  const size_t filled = std::min<size_t>(cells, cells * progress.step / progress.steps);
  return formatted("[{}{}] {}", std::string(filled, '#'), std::string(cells - filled, '.'), figures);
}

Console::Console() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

Console::~Console() {
  if (!bar_.empty()) std::cerr << kEraseLine;
}

void Console::print(const std::string& line) {
  std::string text = bar_.empty() ? "" : kEraseLine;
  std::istringstream lines(line);  // a verdict may quote several
  for (std::string each; std::getline(lines, each);) text += plain(each) + "\n";
  std::cerr << text + bar_;
}

void Console::show(const Progress& progress, double seconds_left) {
  if (!is_terminal_ || progress.tokens_per_second == 0) return;
  std::string bar = progress_line(progress, seconds_left, terminal_width() - 1);
  if (bar != bar_) std::cerr << kEraseLine + bar;
  bar_ = std::move(bar);
}

}  // namespace deepscale::cli
