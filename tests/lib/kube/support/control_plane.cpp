#include "tests/lib/kube/support/control_plane.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "lib/kube/client.h"
#include "lib/process/run_program.h"
#include "tests/lib/kube/support/scripted_server.h"

namespace deepscale::kube {
namespace {

void run(const std::vector<std::string>& command) {
  const ProgramResult result = run_program(command, {}, std::chrono::minutes(1), {});
  if (!result.failure.empty())
    throw std::runtime_error(command[0] + " " + result.failure + ": " + result.error_output);
}

std::array<int, 3> free_ports() {
  const std::array<Listener, 3> listeners;
  return {listeners[0].port, listeners[1].port, listeners[2].port};
}

Child start_daemon(const std::vector<std::string>& command, const std::string& log_path) {
  const Descriptor log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  return Child(
      {.arguments = command, .descriptors = {{STDOUT_FILENO, log.get()}, {STDERR_FILENO, log.get()}}});
}

}  // namespace

ControlPlane::ControlPlane() {
  issue_certificates();
  folder_.write("tokens.csv", "admin-token,admin,1,system:masters\nguest-token,guest,2\n");
  // Another test may take a port between our choosing it and the server's binding it.
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (start()) return;
  }
  throw std::runtime_error("etcd and kube-apiserver did not start; run the test through ./dev exec\n" +
                           folder_.read("etcd.log") + folder_.read("api-server.log"));
}

void ControlPlane::issue_certificates() const {
  run({folder_.write_script("issue", R"(set -e
issue() {
  name=$1
  shift
  openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 \
    -subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"
}
authority=basicConstraints=critical,CA:TRUE
issue ca -addext $authority
issue other-ca -addext $authority
issue intermediate -CA ca.crt -CAkey ca.key -addext $authority
issue server -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1,DNS:api.test
for user in alice bob; do
  issue $user -CA intermediate.crt -CAkey intermediate.key -addext extendedKeyUsage=clientAuth
  cat intermediate.crt >>$user.crt
done)")});
}

bool ControlPlane::start() {
  api_server_.reset();
  etcd_.reset();
  const auto [api_port, etcd_port, peer_port] = free_ports();
  port_ = api_port;
  etcd_url_ = "http://127.0.0.1:" + std::to_string(etcd_port);
  const std::string peer_url = "http://127.0.0.1:" + std::to_string(peer_port);
  etcd_.emplace(start_daemon({"etcd", "--data-dir=" + folder_.path("etcd-" + std::to_string(etcd_port)),
                              "--listen-client-urls=" + etcd_url_, "--advertise-client-urls=" + etcd_url_,
                              "--listen-peer-urls=" + peer_url, "--initial-advertise-peer-urls=" + peer_url,
                              "--initial-cluster=default=" + peer_url},
                             folder_.path("etcd.log")));
  api_server_.emplace(start_daemon(
      {"kube-apiserver", "--etcd-servers=" + etcd_url_, "--bind-address=127.0.0.1",
       "--advertise-address=127.0.0.1", "--secure-port=" + std::to_string(port_),
       "--endpoint-reconciler-type=none", "--watch-cache=false", "--authorization-mode=RBAC",
       "--disable-admission-plugins=ServiceAccount", "--service-cluster-ip-range=10.96.0.0/24",
       "--cert-dir=" + folder_.path("unused"), "--tls-cert-file=" + folder_.path("server.crt"),
       "--tls-private-key-file=" + folder_.path("server.key"), "--client-ca-file=" + folder_.path("ca.crt"),
       "--token-auth-file=" + folder_.path("tokens.csv"), "--service-account-issuer=deepscale-test",
       "--service-account-key-file=" + folder_.path("server.crt"),
       "--service-account-signing-key-file=" + folder_.path("server.key")},
      folder_.path("api-server.log")));
  Client client(admin_config());
  const auto alive = [&] { return !etcd_->poll() && !api_server_->poll(); };
  const auto has_defaults = [&] {
    try {
      return client.get({"v1", "namespaces"}, "", "default") &&
             client.get({"rbac.authorization.k8s.io/v1", "clusterrolebindings"}, "", "system:basic-user");
    } catch (const ApiError&) {
      return false;
    }
  };
  return eventually([&] { return !alive() || has_defaults(); }) && alive();
}

Config ControlPlane::admin_config() const {
  return {
      .cluster = {.server = {.host = "127.0.0.1", .port = port_}, .authority_pem = folder_.read("ca.crt")},
      .credential = {.token = "admin-token"}};
}

void ControlPlane::compact(const std::string& resource_version) const {
  run({"etcdctl", "--endpoints=" + etcd_url_, "--dial-timeout=30s", "--command-timeout=30s", "compaction",
       "--physical", resource_version});
}

}  // namespace deepscale::kube
