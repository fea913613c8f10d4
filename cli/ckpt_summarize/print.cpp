#include <algorithm>
#include <map>

#include "cli/ckpt_summarize/summary.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::inspect {
namespace {

/// In doubles, since views can claim more than 64 bits count.
struct Total {
  double tensors = 0;
  double elements = 0;
  double bytes = 0;

  void add(const Entry& entry) {
    double count = 1;
    for (const int64_t extent : entry.shape) count *= static_cast<double>(extent);
    *this = {tensors + 1, elements + count, bytes + static_cast<double>(entry.bytes)};
  }
};

struct Totals {
  Total all;
  std::map<std::string, Total> by_type;
};

Totals totals_of(const Summary& summary) {
  Totals totals;
  for (const Entry& entry : summary.entries) {
    if (entry.kind != Entry::Kind::kTensor || !entry.is_counted) continue;
    totals.all.add(entry);
    totals.by_type[entry.type].add(entry);
  }
  return totals;
}

/// With control characters spelled out, so that a key can neither steer a terminal nor break a line.
std::string escaped(const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); }

std::string bare(const std::string& text) {
  const std::string quoted = escaped(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string size_text(double bytes) {
  if (bytes < 1024) return formatted("{} B", bytes);
  const char* prefix = "KMGT";
  for (bytes /= 1024; bytes >= 1024 && prefix[1] != '\0'; ++prefix) bytes /= 1024;
  return formatted("{:.1f} {}iB", bytes, *prefix);
}

std::string total_text(const Total& total) {
  return formatted("{}, {:.0f} elements, {}", count_of(static_cast<int64_t>(total.tensors), "tensor"),
                   total.elements, size_text(total.bytes));
}

std::string entry_text(const Entry& entry) {
  std::string type = bare(entry.type);
  if (entry.kind == Entry::Kind::kGroup) return type;
  if (entry.kind == Entry::Kind::kRepeat) return "the same as " + escaped(entry.value) + " above";
  if (entry.kind == Entry::Kind::kTensor) {
    return formatted("{} {}, {}{}", type, to_text(entry.shape), size_text(static_cast<double>(entry.bytes)),
                     entry.is_counted ? "" : " (no data of its own)");
  }
  return formatted("{}{}{}{}", type, type.empty() ? "" : " ", escaped(entry.value),
                   entry.length > 0 ? formatted(" (the start of {})", entry.length) : "");
}

Json total_json(const Total& total) {
  const auto whole = [](double number) { return static_cast<int64_t>(std::min(number, 9e18)); };
  return {
      {"tensors", whole(total.tensors)}, {"elements", whole(total.elements)}, {"bytes", whole(total.bytes)}};
}

Json entry_json(const Entry& entry) {
  if (entry.kind == Entry::Kind::kRepeat) return {{"sameAs", entry.value}};
  if (entry.kind == Entry::Kind::kTensor) {
    return {
        {"dtype", entry.type}, {"shape", entry.shape}, {"bytes", entry.bytes}, {"counted", entry.is_counted}};
  }
  Json json = Json::object();
  if (!entry.type.empty()) json["type"] = entry.type;
  if (entry.kind == Entry::Kind::kValue) json["value"] = entry.value;
  if (entry.length > 0) json["length"] = entry.length;
  return json;
}

}  // namespace

void print_text(const Summary& summary, std::ostream& out) {
  for (const Entry& entry : summary.entries) {
    out << std::string(2 * entry.depth, ' ') << bare(entry.key) << ": " << entry_text(entry) << '\n';
  }
  const Totals totals = totals_of(summary);
  out << formatted("\n{}: {}, {} on disk\n{}\n", bare(summary.path), summary.format,
                   size_text(static_cast<double>(summary.file_bytes)), total_text(totals.all));
  for (const auto& [type, total] : totals.by_type)
    out << "  " << bare(type) << ": " << total_text(total) << '\n';
}

// An entry at a time: as one Json value they would take several times the memory.
void print_json(const Summary& summary, std::ostream& out) {
  const Totals totals = totals_of(summary);
  Json head = {{"path", summary.path},
               {"format", summary.format},
               {"fileBytes", summary.file_bytes},
               {"total", total_json(totals.all)},
               {"dtypes", Json::object()}};
  for (const auto& [type, total] : totals.by_type) head["dtypes"][type] = total_json(total);
  std::string opening = escaped(head);
  opening.back() = ',';
  out << opening << "\"entries\":[";
  std::vector<std::string> path;
  for (const Entry& entry : summary.entries) {
    out << (path.empty() ? "\n" : ",\n");
    path.resize(entry.depth);
    path.push_back(entry.key);
    Json json = entry_json(entry);
    json["path"] = path;
    out << escaped(json);
  }
  out << "\n]}\n";
}

}  // namespace deepscale::inspect
