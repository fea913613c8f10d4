#include "lib/volume/service.h"

#include <future>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/storage/checksum.h"
#include "lib/volume/checkpoints.h"
#include "lib/volume/log_reader.h"

namespace deepscale::volume {
namespace {

constexpr auto kLongestSilence = std::chrono::minutes(2);

/// The folder of the run, or with no name of the one that started an attempt last.
fs::path logs_of_run(const fs::path& output, const std::string& run) {
  if (!run.empty()) return log_folder(output, run);
  std::pair<fs::file_time_type, fs::path> newest{fs::file_time_type::min(), log_folder(output, "none")};
  std::error_code error;
  for (const fs::directory_entry& each : fs::directory_iterator(log_folder(output, ""), error)) {
    if (!list_log_files(each).empty()) newest = std::max(newest, {each.last_write_time(error), each.path()});
  }
  return newest.second;
}

Json logs_answer(const fs::path& output, const Json& request) {
  const fs::path folder = logs_of_run(output, text_at(request, "run"));
  LogQuery query = parse_log_query(request);
  // Offsets into another run's files mean nothing in this one's.
  if (query.cursor.is_object() && text_at(query.cursor, "run") != folder.filename())
    query.cursor = Json::object();
  Json page = read_logs(folder, query);
  page["cursor"]["run"] = folder.filename().string();
  return page;
}

Message answer_for_source(const std::string& verb, const fs::path& root, const Json& request) {
  if (verb == "list") return {list_tree(root, flag_at(request, "followsLinksOut"))};
  Json results = Json::array();
  if (verb == "look") {
    for (const Json& path : request.at("paths")) results.push_back(look_at(root, path));
    return {{{"entries", results}}};
  }
  std::string data;
  for (const Json& range : request.at("ranges")) {
    if (verb == "read") data += read_exactly(root, range);
    if (verb == "checksum") results.push_back(checksum(bytes_of(read_exactly(root, range))));
  }
  if (verb == "checksum") return {{{"checksums", results}}};
  return {{{"checksum", checksum(bytes_of(data))}}, std::move(data)};
}

}  // namespace

Message LocalVolume::call(const Message& request) {
  try {
    return answer(request);
  } catch (const fs::filesystem_error& error) {
    const bool is_full = error.code().value() == ENOSPC || error.code().value() == EDQUOT;
    throw InputError(
        is_full ? formatted("{}: {}. Free some space there", error.path1().string(), error.code().message())
                : describe(error));
  }
}

Message LocalVolume::answer(const Message& request) {
  const Json& head = request.head;
  const std::string verb = text_at(head, "verb");
  const fs::path root = text_at(head, "root");
  if (verb == "hello") return {Json::object()};
  if (std::optional<Json> found = probe_.answer(head)) return {std::move(*found)};
  if (verb == "curves") {
    history_.catch_up(OutputFolder(root).metrics());
    return {history_.describe(integer_at(head, "points"), integer_at(head, "first"),
                              integer_at(head, "last", INT64_MAX))};
  }
  if (verb == "logs") return {logs_answer(root, head)};
  if (verb == "checkpoints") return {{{"checkpoints", list_checkpoints(root, text_at(head, "glob"))}}};
  if (verb == "list" || verb == "look" || verb == "checksum" || verb == "read")
    return answer_for_source(verb, root, head);
  if (verb == "stage") {
    stage_.emplace(root).prepare(head.at("entries"));
    return {{{"root", stage_->root().string()}}};
  }
  return answer_for_stage(verb, request);
}

Message LocalVolume::answer_for_stage(const std::string& verb, const Message& request) {
  if (stage_ && verb == "write") {
    if (checksum(bytes_of(request.data)) != text_at(request.head, "checksum"))
      throw InputError("some bytes were damaged on their way. Copy again");
    size_t offset = 0;
    for (const Range& range : request.head.at("ranges").get<std::vector<Range>>()) {
      stage_->write(range, std::string_view(request.data).substr(offset, range.size));
      offset += range.size;
    }
  } else if (stage_ && verb == "seal") {
    for (const Json& file : request.head.at("entries")) stage_->seal(file);
  } else if (stage_ && verb == "publish") {
    stage_->publish();
    stage_.reset();
  } else {
    throw InputError(
        formatted("the agent cannot '{}'. Use the same release of deepscale as the cluster has", verb));
  }
  return {Json::object()};
}

void serve(int input, int output) {
  LocalVolume volume;
  const auto answer = [&](const Message& request) -> Message {
    try {
      return volume.call(request);
    } catch (const std::exception& error) {
      return {{{"error", error.what()}}};
    }
  };
  try {
    while (true) {
      std::future<Message> reply =
          std::async(std::launch::async, answer, receive_message(input, kLongestSilence));
      while (reply.wait_for(std::chrono::seconds(1)) == std::future_status::timeout)
        send_message(output, {{{"busy", true}}}, kLongestSilence);
      send_message(output, reply.get(), kLongestSilence);
    }
  } catch (const Disconnected&) {
    return;  // as every session ends
  }
}

Message call_over(int socket, const Message& request, std::chrono::milliseconds patience) {
  send_message(socket, request, patience);
  while (true) {
    Message reply = receive_message(socket, patience);
    if (reply.head.contains("error")) throw InputError(text_at(reply.head, "error"));
    if (!reply.head.contains("busy")) return reply;
  }
}

}  // namespace deepscale::volume
