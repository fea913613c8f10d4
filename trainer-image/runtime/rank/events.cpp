#include "trainer-image/runtime/rank/events.h"

#include <unistd.h>

#include <iostream>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/recovery/agent_protocol.h"
#include "lib/storage/objects.h"
#include "trainer-image/runtime/device/environment.h"

namespace deepscale {

Events::Events(bool tells_agent)
    : descriptor_(!tells_agent ? -1 : parse_number<int>(variable(kEventsVariable)).value_or(-1)),
      prints_(variable("RANK", "0") == "0") {}

void Events::progress(const Progress& progress) const { send(to_text({{"progress", progress}}) + "\n"); }

void Events::working(std::string_view doing, int64_t done, int64_t total) const {
  constexpr std::chrono::milliseconds kBetweenEvents{100};
  constexpr std::chrono::seconds kBetweenLines{10};
  const auto now = std::chrono::steady_clock::now();
  const std::scoped_lock lock(mutex_);
  if (now - sent_ >= kBetweenEvents) {
    sent_ = now;
    send(to_text({{"working", doing}}) + "\n");
  }
  auto& next_line = next_lines_[std::string(doing)];
  if (done > 0 && now < next_line) return;
  next_line = now + kBetweenLines;
  if (done > 0 && prints_) std::cout << formatted("{}: {}%\n", doing, 100 * done / total) << std::flush;
}

void Events::waiting(std::string_view problem) const {
  constexpr std::chrono::seconds kBetweenWarnings{30};
  working("waiting for the store", 0, 1);
  const auto now = std::chrono::steady_clock::now();
  const std::scoped_lock lock(mutex_);
  if (now < next_warning_) return;
  next_warning_ = now + kBetweenWarnings;
  std::cout << formatted("warning: waiting for {}\n", problem) << std::flush;
}

void Events::error(const std::string& message) const {
  send(to_text({{"error", shorten(message, 1500)}}) + "\n");
}

void Events::send(const std::string& line) const {
  while (descriptor_ >= 0 && write(descriptor_, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

void wait_for_stores(const std::shared_ptr<const Events>& events) {
  set_store_patience(
      {Seconds(90), std::chrono::minutes(10),
       [events](const StoreError& error, Seconds /*waited*/) { events->waiting(error.what()); }});
}

}  // namespace deepscale
