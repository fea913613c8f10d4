#pragma once

#include <optional>
#include <string>

#include "lib/kube/config.h"
#include "lib/process/child.h"
#include "tests/lib/kube/support/support.h"

namespace deepscale::kube {

/// A real etcd and kube-apiserver on loopback. Create it on a thread that outlives it.
///
/// Its folder holds ca.crt; other-ca.crt, which signed nothing; and alice.crt and bob.crt with their keys,
/// which an intermediate authority signed. The server's certificate is for 127.0.0.1 and api.test. The
/// token "admin-token" may do anything, and "guest-token" nearly nothing.
class ControlPlane {
 public:
  ControlPlane();

  const Folder& folder() const { return folder_; }
  Config admin_config() const;

  /// Makes etcd forget the history before this version.
  void compact(const std::string& resource_version) const;

 private:
  void issue_certificates() const;
  bool start();

  Folder folder_;
  std::string etcd_url_;
  int port_ = 0;
  std::optional<Child> etcd_;
  std::optional<Child> api_server_;
};

}  // namespace deepscale::kube
