#include "trainer-image/runtime/device/environment.h"

#include <cstdlib>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/recovery/rank_protocol.h"

namespace deepscale {
namespace {

int number_variable(const char* name, int fallback, int least, int most) {
  const std::string text = variable(name, std::to_string(fallback));
  const auto value = parse_number<int>(text);
  if (!value || *value < least || *value > most) {
    throw InputError(
        formatted("the variable {} must be a number from {} to {}, not {}", name, least, most, text));
  }
  return *value;
}

}  // namespace

std::string variable(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? fallback : value;
}

RankEnvironment RankEnvironment::from_variables() {
  RankEnvironment place;
  place.world_size = number_variable("WORLD_SIZE", place.world_size, 1, INT32_MAX);
  place.rank = number_variable("RANK", place.rank, 0, place.world_size - 1);
  place.local_world_size = number_variable("LOCAL_WORLD_SIZE", place.local_world_size, 1, place.world_size);
  place.local_rank = number_variable("LOCAL_RANK", place.local_rank, 0, place.local_world_size - 1);
  place.master_address = variable("MASTER_ADDR", place.master_address);
  place.master_port = number_variable("MASTER_PORT", place.master_port, 1, 65535);
  place.launcher_has_store = variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  const int restarts = number_variable("TORCHELASTIC_RESTART_COUNT", 0, 0, INT32_MAX - 1);
  place.attempt = number_variable("DEEPSCALE_ATTEMPT", restarts + 1, 1, INT32_MAX);
  place.run = variable(kRunVariable);
  place.job = variable(kJobVariable);
  place.rendezvous_key = variable(kRendezvousKeyVariable);
  return place;
}

}  // namespace deepscale
