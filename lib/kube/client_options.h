#pragma once

#include <chrono>
#include <string>

namespace deepscale::kube {

struct ClientOptions {
  std::string user_agent = "deepscale";  ///< the server also takes it as the field manager's name
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(10);
  std::chrono::milliseconds request_timeout = std::chrono::seconds(30);  ///< for each try
  std::chrono::milliseconds max_retry_wait = std::chrono::seconds(30);   ///< all pauses of one call together
  std::chrono::milliseconds token_file_max_age = std::chrono::minutes(1);
  std::chrono::milliseconds exec_timeout = std::chrono::minutes(1);
};

}  // namespace deepscale::kube
