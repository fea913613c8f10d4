#pragma once

#include <memory>
#include <string>

#include "lib/kube/client_options.h"
#include "lib/kube/config.h"
#include "lib/kube/http.h"

namespace deepscale::kube {

/// One connection to the server, opened at first use and again when the server has closed it. It sends each
/// request at most once, and raises no SIGPIPE. For one thread at a time.
class Connection {
 public:
  /// Presents the credential's certificate, if it has one. Throws InputError if that or the cluster's
  /// authority is unusable.
  Connection(const Cluster& cluster, const Credential& credential, const ClientOptions& options);
  ~Connection();

  /// Throws only what the request's stream throws.
  Response send(const Request& request, const std::string& token);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace deepscale::kube
