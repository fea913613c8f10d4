#include "lib/volume/log_reader.h"

#include <algorithm>
#include <queue>
#include <set>
#include <span>

#include "lib/volume/log_gaps.h"
#include "lib/volume/reading.h"

namespace deepscale::volume {
namespace {

constexpr int64_t kPageBytes = 2 << 20;
constexpr int64_t kFirstWindow = 16 << 10;

/// The selected lines of one file, from an offset. It keeps no descriptor, since a job may have thousands.
class FileLines {
 public:
  /// A `gap` comes before them.
  FileLines(fs::path path, int64_t offset, const LogQuery& query, std::optional<LogLine> gap = {})
      : path_(std::move(path)), query_(&query), offset_(offset), gap_(std::move(gap)) {
    find_next();
  }

  /// Nothing at the end of the whole lines.
  const std::optional<LogLine>& next() const { return gap_ ? gap_ : next_; }
  bool is_at_gap() const { return gap_.has_value(); }
  /// Where that line starts.
  int64_t offset() const { return offset_; }

  void advance() {
    if (std::exchange(gap_, std::nullopt)) return;
    skip_line();
    find_next();
  }

 private:
  void skip_line() {
    const size_t length = buffer_.find('\n', used_) + 1 - used_;
    used_ += length;
    offset_ += static_cast<int64_t>(length);
  }

  bool refill() {
    used_ = 0;
    for (int64_t window = kFirstWindow;; window *= 4) {
      buffer_ = read_range_if_any(path_, offset_, window);
      if (buffer_.find('\n') != std::string::npos) return true;
      if (std::ssize(buffer_) < window) return false;
    }
  }

  void find_next() {
    for (; buffer_.find('\n', used_) != std::string::npos || refill(); skip_line()) {
      next_ = parse_log_line(std::string_view(buffer_).substr(used_, buffer_.find('\n', used_) - used_));
      if (next_ && query_->selects(*next_)) return;
    }
    next_.reset();
  }

  fs::path path_;
  const LogQuery* query_;
  int64_t offset_;
  std::optional<LogLine> gap_;
  std::string buffer_;
  size_t used_ = 0;
  std::optional<LogLine> next_;
};

std::vector<std::span<const LogFile>> by_attempt(const std::vector<LogFile>& files, int wanted) {
  std::vector<std::span<const LogFile>> attempts;
  for (auto first = files.begin(); first != files.end();) {
    const auto end = std::ranges::upper_bound(files, first->attempt, {}, &LogFile::attempt);
    if (wanted == 0 || wanted == first->attempt) attempts.emplace_back(first, end);
    first = end;
  }
  return attempts;
}

/// A cursor has these keys once the reader has passed what comes before a file or an attempt: it has read
/// that to the end, or been told of the gap. Whatever is removed after that is no gap to this reader.
std::string reached(const LogFile& file) { return "reached " + file.path().string(); }
std::string reached(int attempt) { return formatted("reached attempt-{}", attempt); }

/// Nothing while it has no whole line.
std::optional<Time> first_time(const fs::path& path) {
  const LogQuery everything;
  const FileLines lines(path, 0, everything);
  const std::optional<LogLine>& first = lines.next();
  return first ? std::optional(first->time) : std::nullopt;
}

std::optional<LogLine> gap_before(const fs::path& folder, std::span<const LogFile> files, const LogFile& file,
                                  const Json& cursor) {
  if (cursor.contains(reached(file)) || !lacks_part_before(files, file)) return std::nullopt;
  const std::optional<Time> time = first_time(folder / file.path());
  return time ? std::optional(part_gap(file, *time)) : std::nullopt;
}

/// The gap, if any, between the attempt of `first`, which is its first file, and the one before it.
std::optional<LogLine> reach_attempt(const fs::path& folder, std::span<const LogFile> all,
                                     const LogFile& first, const LogQuery& query, Json& cursor) {
  if (query.attempt > 0 || cursor.contains(reached(first.attempt))) return std::nullopt;
  cursor[reached(first.attempt)] = true;
  const std::optional<int> lacking = first_lacking_attempt(all, first.attempt);
  if (!lacking) return std::nullopt;
  const Time now = std::chrono::system_clock::now();
  return attempt_gap(*lacking, first.attempt, first_time(folder / first.path()).value_or(now));
}

/// Adds lines in order of time while `room` lasts, and moves the cursor past them.
void merge_onwards(const fs::path& folder, std::span<const LogFile> files, const LogQuery& query,
                   int64_t& room, Json& page) {
  std::vector<FileLines> sources;
  using Turn = std::pair<Time, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  Json& cursor = page["cursor"];
  for (const LogFile& file : files) {
    const auto offset = cursor.value(file.path().string(), int64_t{0});
    const FileLines& source = sources.emplace_back(folder / file.path(), std::max<int64_t>(offset, 0), query,
                                                   gap_before(folder, files, file, cursor));
    if (source.next()) turns.emplace(source.next()->time, sources.size() - 1);
  }
  while (!turns.empty() && room > 0) {
    const size_t index = turns.top().second;
    turns.pop();
    FileLines& source = sources[index];
    page["lines"].push_back(log_line_json(files[index].attempt, *source.next()));
    room -= std::ssize(source.next()->text) + 100;
    if (source.is_at_gap()) cursor[reached(files[index])] = true;
    source.advance();
    if (source.next()) turns.emplace(source.next()->time, index);
  }
  for (size_t i = 0; i < files.size(); ++i) {
    cursor[files[i].path().string()] = sources[i].offset();
    if (files[i].part == 0 || lacks_part_before(files, files[i]) || sources[i - 1].next()) continue;
    // One that was removed while it was read seems to have ended.
    if (std::error_code gone; fs::exists(folder / files[i - 1].path(), gone))
      cursor[reached(files[i])] = true;
  }
}

/// The file's last `count` selected lines. Sets `end` to where its whole lines end.
std::vector<LogLine> last_of(const fs::path& path, const LogQuery& query, int64_t count, int64_t& end) {
  std::error_code gone;
  const auto size = static_cast<int64_t>(fs::file_size(path, gone));
  end = 0;
  for (int64_t window = kFirstWindow; !gone; window *= 4) {
    const int64_t start = std::max<int64_t>(0, size - window);
    const std::string block = read_range_if_any(path, start, size - start);
    std::string_view rest = block;
    if (start > 0 && !take_line(rest)) continue;
    std::vector<LogLine> lines;
    while (const auto text = take_line(rest)) {
      if (auto line = parse_log_line(*text); line && query.selects(*line)) lines.push_back(std::move(*line));
    }
    if (start > 0 && std::ssize(lines) < count) continue;
    end = start + std::ssize(block) - std::ssize(rest);
    lines.erase(lines.begin(), lines.end() - std::min(count, std::ssize(lines)));
    return lines;
  }
  return {};
}

/// Puts the attempt's last lines before those of the page, until it has as many as were asked for.
void merge_backwards(const fs::path& folder, std::span<const LogFile> files, const LogQuery& query,
                     const std::optional<LogLine>& gap_before_all, Json& page) {
  const int64_t wanted = *query.last_lines - std::ssize(page["lines"]);
  std::vector<LogLine> lines;
  for (const LogFile& file : files) {
    if (auto gap = gap_before(folder, files, file, page["cursor"])) lines.push_back(std::move(*gap));
    if (file.part > 0) page["cursor"][reached(file)] = true;
    int64_t end = 0;
    std::ranges::move(last_of(folder / file.path(), query, wanted, end), std::back_inserter(lines));
    page["cursor"][file.path().string()] = end;
    std::ranges::stable_sort(lines, {}, &LogLine::time);
    lines.erase(lines.begin(), lines.end() - std::min(wanted, std::ssize(lines)));
  }
  if (gap_before_all && std::ssize(lines) < wanted) lines.insert(lines.begin(), *gap_before_all);
  Json::array_t earlier;
  for (const LogLine& line : lines) earlier.push_back(log_line_json(files[0].attempt, line));
  auto& all = page["lines"].get_ref<Json::array_t&>();
  all.insert(all.begin(), earlier.begin(), earlier.end());
}

}  // namespace

bool LogQuery::selects(const LogLine& line) const {
  if (is_gap(line)) return true;  // nobody knows what the missing lines held
  if (rank && line.rank != *rank) return false;
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return search.empty() || !std::ranges::search(line.text, search, {}, lower, lower).empty();
}

Json to_request(const LogQuery& query) {
  Json request = {{"attempt", query.attempt}, {"search", query.search}, {"cursor", query.cursor}};
  if (query.rank) request["rank"] = *query.rank;
  if (query.last_lines) request["lastLines"] = *query.last_lines;
  return request;
}

LogQuery parse_log_query(const Json& request) {
  LogQuery query{.attempt = static_cast<int>(integer_at(request, "attempt")),
                 .search = text_at(request, "search"),
                 .cursor = at_path(request, "cursor")};
  if (at_path(request, "rank").is_number()) query.rank = integer_at(request, "rank");
  if (integer_at(request, "lastLines", -1) >= 0) query.last_lines = integer_at(request, "lastLines");
  return query;
}

Json log_line_json(int attempt, const LogLine& line) {
  Json json = {{"time", format_time(line.time)}, {"text", line.text}};
  if (attempt > 0) json["attempt"] = attempt;
  if (line.rank != kAgentAsRank) json["rank"] = line.rank;
  if (is_gap(line)) json["gap"] = true;
  return json;
}

Json read_logs(const fs::path& folder, const LogQuery& query) {
  const std::vector<LogFile> files = list_log_files(folder);
  std::set<int> attempts;
  for (const LogFile& file : files) attempts.insert(file.attempt);
  Json page = {{"lines", Json::array()},
               {"cursor", query.cursor.is_object() ? query.cursor : Json::object()},
               {"attempts", attempts}};
  const auto groups = by_attempt(files, query.attempt);
  int64_t room = kPageBytes;
  if (query.last_lines && !query.cursor.is_object()) {
    for (size_t i = groups.size(); i-- > 0;) {
      const auto gap = reach_attempt(folder, files, groups[i].front(), query, page["cursor"]);
      merge_backwards(folder, groups[i], query, gap, page);
    }
  } else {
    for (size_t i = 0; i < groups.size() && room > 0; ++i) {
      if (const auto gap = reach_attempt(folder, files, groups[i].front(), query, page["cursor"]))
        page["lines"].push_back(log_line_json(groups[i].front().attempt, *gap));
      merge_onwards(folder, groups[i], query, room, page);
    }
  }
  page["more"] = room <= 0;
  return page;
}

}  // namespace deepscale::volume
