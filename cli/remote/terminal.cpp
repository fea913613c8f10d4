#include "cli/remote/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "cli/remote/interrupt.h"
#include "lib/base/format.h"

namespace deepscale::jobs {

std::string plain_lines(std::string_view text, std::string_view indent) {
  std::string result;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    result += formatted("{}{}\n", indent, plain(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], plain(row[i]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i)
      line += plain(row[i]) + std::string(widths[i] - plain(row[i]).size() + 3, ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(std::clamp(seconds, 0.0, 1e15));
  if (whole < 60) return formatted("{}s", whole);
  if (whole < 3600) return formatted("{}m {}s", whole / 60, whole % 60);
  if (whole < 86400) return formatted("{}h {}m", whole / 3600, whole / 60 % 60);
  return formatted("{}d {}h", whole / 86400, whole / 3600 % 24);
}

std::string amount_text(double amount) {
  for (const char* unit : {"", "k", "M", "G"}) {
    if (amount < 999.5) return formatted("{:.3g}{}", amount, unit);
    amount /= 1000;
  }
  return formatted("{:.3g}T", amount);
}

void print(std::string_view text) {
  if (std::cout << text << std::flush) return;
  if (errno == EPIPE) throw Interrupted();
  throw std::system_error(errno, std::generic_category(), "standard output");
}

void note(std::string_view text) {
  const std::string lines = plain_lines(text, "  ");
  std::cerr << "deepscale: " + lines.substr(std::min<size_t>(2, lines.size()));
}

Screen Screen::of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return {};
  return size.ws_col > 0 && size.ws_row > 0 ? Screen{true, size.ws_col, size.ws_row}
                                            : Screen{.is_terminal = true};
}

}  // namespace deepscale::jobs
