#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "lib/kube/connection.h"
#include "lib/kube/credentials.h"

namespace deepscale::kube {

/// Carries a request to its answer: credentials, a pool of connections, and repeats. Safe to share between
/// threads; no call waits for another's connection.
class Transport {
 public:
  /// Throws InputError for unusable certificates or keys.
  Transport(Config config, ClientOptions options);

  /// The body of the successful answer. Throws ApiError.
  std::string call(const Request& request);

 private:
  struct IdleConnection {
    std::unique_ptr<Connection> connection;
    std::string certificate_pem;
    std::chrono::steady_clock::time_point since;
  };

  Response send_once(const Request& request, const Credential& credential);
  std::unique_ptr<Connection> new_connection(const Credential& credential) const;
  std::unique_ptr<Connection> take_connection(const Credential& credential);

  const Config config_;
  const ClientOptions options_;
  Credentials credentials_;
  std::mutex mutex_;
  std::vector<IdleConnection> idle_;
};

}  // namespace deepscale::kube
