#pragma once

// Text for a terminal. Whatever comes from a job or a cluster goes through `plain`, `note` or `json_text`.

#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/base/printable.h"

namespace deepscale::jobs {

/// Each line of the text made plain, after `indent`, and ended.
std::string plain_lines(std::string_view text, std::string_view indent);

/// In ASCII, with a line feed at the end.
std::string json_text(const Json& value, int indent = 2);

/// Columns, aligned. The cells are made plain.
std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

/// "45s", "12m 5s", "3h 20m", "2d 4h".
std::string duration_text(double seconds);
/// "950", "91.2k", "1.25M".
std::string amount_text(double amount);

/// To standard output. Throws Interrupted if nobody reads that any more, and system_error if it cannot be
/// written.
void print(std::string_view text);
/// To standard error.
void note(std::string_view text);

struct Screen {
  bool is_terminal = false;
  size_t columns = 80;
  size_t rows = SIZE_MAX;

  static Screen of(int descriptor);
};

}  // namespace deepscale::jobs
