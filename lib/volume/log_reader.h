#pragma once

#include <map>
#include <vector>

#include "lib/base/json.h"
#include "lib/formats/output/logs.h"

namespace deepscale::volume {

struct LogQuery {
  int attempt = 0;  ///< 0 for all.
  std::optional<int> rank;
  std::string search;  ///< In any case.
  /// Without a cursor: start with this many lines from the end, instead of at the beginning.
  std::optional<int64_t> last_lines;
  /// From the previous page, to get what follows it. Null at first.
  Json cursor;

  bool selects(const LogLine& line) const;
};
Json to_request(const LogQuery& query);
LogQuery parse_log_query(const Json& request);

/// Merges the files in a `log_folder` by attempt and time. Returns `lines`, each with `attempt`, `time`,
/// `text` and (unless it is the agent's) `rank`; the `cursor`; `more` if the next page is ready; and the
/// `attempts` that exist. Where lines are missing there is one with `gap`, whatever the query selects.
Json read_logs(const fs::path& folder, const LogQuery& query);

Json log_line_json(int attempt, const LogLine& line);

}  // namespace deepscale::volume
