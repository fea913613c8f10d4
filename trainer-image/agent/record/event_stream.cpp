#include "trainer-image/agent/record/event_stream.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace deepscale::agent {
namespace {

static_assert(std::endian::native == std::endian::little);

// Field numbers, from TensorFlow's event.proto and summary.proto.
constexpr int kEventWallTime = 1, kEventStep = 2, kEventFileVersion = 3, kEventSummary = 5,
              kEventSessionLog = 7;
constexpr int kSummaryValue = 1, kValueTag = 1, kValueSimple = 2, kSessionStatus = 1;
constexpr int kStatusStart = 1;

template <typename Number>
std::string raw(Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string integer_field(int field, uint64_t value) { return varint(field << 3) + varint(value); }
std::string double_field(int field, double value) { return varint(field << 3 | 1) + raw(value); }
std::string float_field(int field, float value) { return varint(field << 3 | 5) + raw(value); }
std::string bytes_field(int field, const std::string& value) {
  return varint(field << 3 | 2) + varint(value.size()) + value;
}

constexpr auto kCastagnoliTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * 0x82f63b78);
  }
  return table;
}();

std::string with_masked_crc(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) crc = kCastagnoliTable[(crc ^ byte) & 0xff] ^ (crc >> 8);
  return bytes + raw<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8);
}

std::string event_record(double time, int64_t step, const std::string& content) {
  const std::string event = double_field(kEventWallTime, time) + integer_field(kEventStep, step) + content;
  return with_masked_crc(raw<uint64_t>(event.size())) + with_masked_crc(event);
}

}  // namespace

std::string EventStream::header(Time now) {
  return event_record(now.time_since_epoch().count(), 0, bytes_field(kEventFileVersion, "brain.Event:2"));
}

std::string EventStream::encode(const MetricsLine& line, Time now) {
  std::map<std::string, double> values;
  for (const auto& [name, value] : line.numbers) {
    const auto known = values_.find(name);
    const bool is_known = line.step == step_ && known != values_.end() && known->second == value;
    if (!is_known && name != "time" && name != "attempt" && name != "steps") values[name] = value;
  }
  const bool starts_over =
      step_ < 0 || std::ranges::any_of(
                       values,
                       [&](const auto& value) {
                         const auto latest = latest_steps_.find(value.first);
                         return latest != latest_steps_.end() && latest->second >= line.step;
                       });
  double time = line.number("time").value_or(NAN);
  if (!std::isfinite(time)) time = now.time_since_epoch().count();
  if (line.step > step_ || (starts_over && line.step < step_)) {
    step_ = line.step;
    values_.clear();
  }
  if (line.step == step_) {
    for (const auto& [name, value] : values) values_[name] = value;
  }

  std::string records;
  if (starts_over) {
    records =
        event_record(time, step_, bytes_field(kEventSessionLog, integer_field(kSessionStatus, kStatusStart)));
    for (auto& [name, step] : latest_steps_) step = std::min(step, step_ - 1);
    values = values_;  // the step's earlier lines have just been forgotten too
  }
  std::string summary;
  for (const auto& [name, value] : values) {
    latest_steps_[name] = line.step;
    summary += bytes_field(
        kSummaryValue, bytes_field(kValueTag, name) + float_field(kValueSimple, static_cast<float>(value)));
  }
  return records + event_record(time, line.step, bytes_field(kEventSummary, summary));
}

}  // namespace deepscale::agent
