#include "lib/kube/tls.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <vector>

#include "lib/base/error.h"

namespace deepscale::kube {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

Bio reader_of(const std::string& text) { return {BIO_new_mem_buf(text.data(), text.size()), BIO_free}; }

// Without this, OpenSSL would ask at the terminal.
int no_passphrase(char*, int, int, void*) { return -1; }

// An error left in this thread's queue would be blamed on its next TLS call.
InputError refuse(const std::string& message) {
  ERR_clear_error();
  return InputError(message);
}

std::vector<Certificate> read_certificates(const std::string& pem, const std::string& role) {
  const Bio reader = reader_of(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, no_passphrase, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  if (certificates.empty()) throw refuse(role + " holds no certificate; it must be PEM (BEGIN CERTIFICATE)");
  ERR_clear_error();
  return certificates;
}

void present_certificate(SSL_CTX* context, const Credential& credential) {
  const auto chain = read_certificates(credential.certificate_pem, "client-certificate");
  const Key key(PEM_read_bio_PrivateKey(reader_of(credential.key_pem).get(), nullptr, no_passphrase, nullptr),
                EVP_PKEY_free);
  if (!key) throw refuse("client-key holds no private key; it must be PEM, without a passphrase");
  if (SSL_CTX_use_certificate(context, chain[0].get()) != 1) {
    throw refuse("client-certificate is too weak for OpenSSL; issue one with a longer key");
  }
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
    throw refuse("client-key does not belong to client-certificate; give the matching pair");
  }
  for (size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context, chain[i].get());
}

void trust(SSL_CTX* context, const std::string& authority_pem) {
  if (authority_pem.empty()) {
    SSL_CTX_set_default_verify_paths(context);
    return;
  }
  for (const Certificate& authority : read_certificates(authority_pem, "certificate-authority")) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
  }
}

bool is_ip_address(const std::string& name) {
  in6_addr address{};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 || inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

// By Go's rules: any trusted certificate may end the chain, and the common name counts for nothing.
void expect_name(SSL_CTX* context, const std::string& name) {
  X509_VERIFY_PARAM* rules = SSL_CTX_get0_param(context);
  X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN);
  X509_VERIFY_PARAM_set_hostflags(rules,
                                  X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const int accepted = is_ip_address(name) ? X509_VERIFY_PARAM_set1_ip_asc(rules, name.c_str())
                                           : X509_VERIFY_PARAM_set1_host(rules, name.data(), name.size());
  if (accepted != 1)
    throw refuse("'" + name + "' cannot be a server's name; check server and tls-server-name");
}

}  // namespace

TlsPolicy::TlsPolicy(SSL_CTX* context, const Cluster& cluster, const Credential& credential)
    : server_name_(cluster.tls_server_name.empty() ? cluster.server.host : cluster.tls_server_name) {
  SSL_CTX_set_quiet_shutdown(context, 1);  // a farewell would wait for the answer of a peer that may be dead
  SSL_CTX_set_app_data(context, this);
  SSL_CTX_set_info_callback(context, begin_handshake);
  if (!credential.certificate_pem.empty()) present_certificate(context, credential);
  if (cluster.insecure_skip_tls_verify) return;
  trust(context, cluster.authority_pem);
  expect_name(context, server_name_);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_cert_verify_callback(context, verify, this);
}

int TlsPolicy::verify(X509_STORE_CTX* chain, void* policy) {
  auto& self = *static_cast<TlsPolicy*>(policy);
  self.refusal_.clear();
  if (X509_verify_cert(chain) == 1) return 1;
  const int error = X509_STORE_CTX_get_error(chain);
  if (error == X509_V_ERR_HOSTNAME_MISMATCH || error == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    self.refusal_ =
        "its certificate is not for " + self.server_name_ + "; check server, or set tls-server-name";
  } else {
    self.refusal_ = std::string("its certificate is not trusted (") + X509_verify_cert_error_string(error) +
                    "); check certificate-authority";
  }
  return 0;
}

// httplib announces the host that it dials, but a gateway routes by tls-server-name.
void TlsPolicy::begin_handshake(const SSL* session, int stage, int /*result*/) {
  if (stage != SSL_CB_HANDSHAKE_START) return;
  const std::string& name =
      static_cast<TlsPolicy*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)))->server_name_;
  if (!is_ip_address(name)) SSL_set_tlsext_host_name(const_cast<SSL*>(session), name.c_str());
}

}  // namespace deepscale::kube
