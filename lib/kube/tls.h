#pragma once

#include <openssl/types.h>

#include <string>

#include "lib/kube/config.h"

namespace deepscale::kube {

/// Makes an OpenSSL context trust what the cluster's entry says, and nothing else, and present the
/// credential's certificate. It must outlive the context's handshakes.
class TlsPolicy {
 public:
  /// Throws InputError for an unusable certificate or key.
  TlsPolicy(SSL_CTX* context, const Cluster& cluster, const Credential& credential);
  TlsPolicy(const TlsPolicy&) = delete;
  TlsPolicy& operator=(const TlsPolicy&) = delete;

  /// Why the last handshake refused the server's certificate, with the remedy; empty if it did not.
  const std::string& refusal() const { return refusal_; }

 private:
  static int verify(X509_STORE_CTX* chain, void* policy);
  static void begin_handshake(const SSL* session, int stage, int result);

  std::string server_name_;
  std::string refusal_;
};

}  // namespace deepscale::kube
