#include "trainer-image/agent/record/tensorboard.h"

#include <charconv>

#include "lib/base/format.h"
#include "lib/base/json.h"

namespace deepscale::agent {
namespace {

constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";
constexpr const char* kPlaceFile = ".copied";

MetricsTail::Place saved_place(const fs::path& folder) {
  if (!fs::exists(folder / kPlaceFile)) return {};
  const Json place = Json::parse(read_file(folder / kPlaceFile), nullptr, false);
  return {std::max<int64_t>(0, integer_at(place, "offset")), text_at(place, "seal")};
}

/// TensorBoard reads files in the order of their names, which must not depend on the nodes' clocks.
fs::path next_event_file(const fs::path& folder, Time now) {
  auto stamp = static_cast<int64_t>(now.time_since_epoch().count());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kEventFilePrefix)) continue;
    uint32_t taken = 0;
    std::from_chars(name.data() + kEventFilePrefix.size(), name.data() + name.size(), taken);
    stamp = std::max(stamp, int64_t{taken} + 1);
  }
  return folder / formatted("{}{:010}.deepscale", kEventFilePrefix, stamp);
}

}  // namespace

TensorBoardCopy::TensorBoardCopy(const OutputFolder& output)
    : folder_(output.root() / "tensorboard"), tail_(output.metrics(), saved_place(folder_)) {}

bool TensorBoardCopy::copy() {
  const Time now = std::chrono::system_clock::now();
  std::string records;
  std::optional<MetricsTail::Place> last_step;  // the next copy starts over at a step, so at its first line
  for (const MetricsTail::Line& line : tail_.read()) {
    const int64_t before = stream_.step();
    records += stream_.encode(line.metrics, now);
    if (stream_.step() != before) last_step = line.start;
  }
  if (records.empty()) return tail_.has_more();
  if (!file_) {
    fs::create_directories(folder_);
    file_.emplace(next_event_file(folder_, now));
    records.insert(0, EventStream::header(now));
  }
  file_->write(bytes_of(records));
  file_->sync();
  if (last_step)
    replace_file(folder_ / kPlaceFile, to_text({{"offset", last_step->offset}, {"seal", last_step->seal}}));
  return tail_.has_more();
}

}  // namespace deepscale::agent
