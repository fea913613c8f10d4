#include "trainer-image/agent/record/log_writer.h"

#include "lib/base/text.h"

namespace deepscale::agent {

void LogWriter::add(int attempt, int node_rank, const LogLine& line) {
  const std::string text = format_log_line(line);
  const std::scoped_lock lock(mutex_);
  if (queue_.empty() || queue_.back().attempt != attempt ||
      queue_.back().text.size() > limits_.part_bytes / 64)
    queue_.push_back({attempt, node_rank, line.time});
  queue_.back().text += text;
  queued_bytes_ += text.size();
  for (; queued_bytes_ > limits_.queued_bytes && queue_.size() > 1; queue_.pop_front()) {
    queued_bytes_ -= queue_.front().text.size();
    dropped_lines_ += std::ranges::count(queue_.front().text, '\n');
  }
}

std::optional<LogWriter::Chunk> LogWriter::take_chunk() {
  const std::scoped_lock lock(mutex_);
  if (queue_.empty()) return std::nullopt;
  Chunk chunk = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= chunk.text.size();
  if (const int64_t dropped = std::exchange(dropped_lines_, 0); dropped > 0) {
    const std::string note = count_of(dropped, "line") + " left out here: the volume did not keep up";
    chunk.text.insert(0, format_log_line({chunk.time, kAgentAsRank, note}));
  }
  return chunk;
}

void LogWriter::write() {
  if (failed_at_ && Clock::now() - *failed_at_ < limits_.between_tries) return;
  try {
    do {
      if (!in_hand_) in_hand_ = take_chunk();
      if (in_hand_) write_chunk(*in_hand_);
      if (file_ && !is_synced_ && Clock::now() - synced_at_ >= limits_.between_syncs) {
        file_->sync();
        is_synced_ = true;
        synced_at_ = Clock::now();
      }
    } while (std::exchange(in_hand_, std::nullopt));
    failed_at_.reset();
  } catch (const fs::filesystem_error& error) {
    if (!failed_at_) notes_->add("cannot keep the ranks' output in " + describe(error));
    failed_at_ = Clock::now();
    file_.reset();  // it may end in half a line
  }
}

void LogWriter::write_chunk(const Chunk& chunk) {
  if (!file_ || chunk.attempt != name_.attempt || file_bytes_ >= limits_.part_bytes)
    open_next(chunk.attempt, chunk.node_rank);
  if (file_) file_->write(bytes_of(chunk.text));
  file_bytes_ += chunk.text.size();
  is_synced_ = false;
}

void LogWriter::open_next(int attempt, int node_rank) {
  if (file_ && !is_synced_) file_->sync();
  LogFile name{attempt, node_rank, attempt == name_.attempt ? name_.part + 1 : 0};
  const fs::path attempt_folder = (folder_ / name.path()).parent_path();
  fs::create_directories(attempt_folder);
  while (fs::exists(folder_ / name.path())) ++name.part;
  file_.emplace(folder_ / name.path());
  name_ = name;
  file_bytes_ = 0;
  sync_folder(attempt_folder);
  remove_old_files();
}

void LogWriter::remove_old_files() const {
  std::error_code ignored;  // a reader may hold one open on NFS
  if (const int part = name_.part - limits_.latest_parts; part > 0)
    fs::remove(folder_ / LogFile{name_.attempt, name_.node_rank, part}.path(), ignored);
  if (name_.node_rank != 0 || name_.part != 0) return;
  for (int attempt = name_.attempt - limits_.latest_attempts; attempt > 1; --attempt)
    fs::remove_all(folder_ / LogFile{attempt}.path().parent_path(), ignored);
}

}  // namespace deepscale::agent
