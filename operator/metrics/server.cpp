#include "operator/metrics/server.h"

#include <httplib.h>

#include <thread>

#include "operator/metrics/access.h"

namespace deepscale::op {
namespace {

constexpr size_t kScrapesAtOnce = 8;
constexpr size_t kMostWaitingScrapes = 128;
constexpr std::chrono::seconds kScrapePatience{2};
// With two calls and the slowest answer, it still stops within the pod's grace period.
constexpr std::chrono::seconds kReviewPatience{3};
constexpr long kCertificateSeconds = 10L * 365 * 86400;

/// Gives the context a new key, and a certificate that this key has signed.
bool sign_own_certificate(void* context) {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::unique_ptr<X509, decltype(&X509_free)> owner(X509_new(), X509_free);
  X509* certificate = owner.get();
  if (!key || certificate == nullptr) return false;
  X509_NAME* name = X509_get_subject_name(certificate);
  const auto* common_name = reinterpret_cast<const unsigned char*>("deepscale-operator");
  auto* tls = static_cast<SSL_CTX*>(context);
  return X509_set_version(certificate, X509_VERSION_3) == 1 &&
         ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
         X509_gmtime_adj(X509_getm_notBefore(certificate), 0) != nullptr &&
         X509_gmtime_adj(X509_getm_notAfter(certificate), kCertificateSeconds) != nullptr &&
         X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, common_name, -1, -1, 0) == 1 &&
         X509_set_issuer_name(certificate, name) == 1 && X509_set_pubkey(certificate, key.get()) == 1 &&
         X509_sign(certificate, key.get(), EVP_sha256()) > 0 &&
         SSL_CTX_use_certificate(tls, certificate) == 1 && SSL_CTX_use_PrivateKey(tls, key.get()) == 1;
}

std::string refusal_text(Access access) {
  if (access == Access::kUnauthenticated) return "Unauthorized: send a bearer token of this cluster\n";
  if (access == Access::kForbidden) return "Forbidden: bind the ClusterRole deepscale-metrics-reader\n";
  return "The API server did not tell who you are; the operator's log says why\n";
}

}  // namespace

struct MetricsServer::Running {
  explicit Running(const kube::Config& cluster)
      : client(cluster, {.user_agent = "deepscale-operator",
                         .connect_timeout = kReviewPatience,
                         .request_timeout = kReviewPatience,
                         .max_retry_wait = std::chrono::seconds(1)}) {}

  kube::Client client;
  MetricsAccess access{client};
  httplib::SSLServer server{sign_own_certificate};
  std::jthread thread;
};

MetricsServer::MetricsServer(const std::string& address, int port, const Metrics& metrics,
                             const kube::Config& cluster)
    : running_(std::make_unique<Running>(cluster)) {
  httplib::Server& server = running_->server;
  if (!server.is_valid()) throw std::runtime_error("cannot make a certificate for the metrics");
  server.new_task_queue = [] {
    return new httplib::ThreadPool(kScrapesAtOnce, kScrapesAtOnce, kMostWaitingScrapes);
  };
  server.set_keep_alive_max_count(1).set_keep_alive_timeout(kScrapePatience.count());
  server.set_read_timeout(kScrapePatience).set_write_timeout(kScrapePatience).set_payload_max_length(1024);
  // The default, SO_REUSEPORT, would let another process take a share of the tokens.
  server.set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server.Get("/metrics", [&access = running_->access, &metrics](const httplib::Request& request,
                                                                httplib::Response& response) {
    const Access verdict =
        access.judge(request.get_header_value("Authorization"), MetricsAccess::Clock::now());
    response.status = static_cast<int>(verdict);
    if (verdict == Access::kUnauthenticated) response.set_header("WWW-Authenticate", "Bearer");
    response.set_content(verdict == Access::kAllowed ? metrics.text() : refusal_text(verdict),
                         "text/plain; version=0.0.4; charset=utf-8");
  });
  if (!server.bind_to_port(address, port))
    throw std::runtime_error("cannot listen on " + address + " port " + std::to_string(port));
  running_->thread = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

MetricsServer::~MetricsServer() { running_->server.stop(); }

}  // namespace deepscale::op
