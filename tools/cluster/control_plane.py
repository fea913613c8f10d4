"""etcd, the API server, the scheduler and the controller manager."""

import http.client
import ssl
import subprocess

from . import daemons
from .daemons import STATE
from .errors import ClusterError, wait_until
from .machines import GATEWAY, SERVICE_RANGE
from .paths import Inside

_KEYS = STATE.credentials
# A socket, so that the pods cannot reach etcd, and `exec` finds its usual ports free.
_ETCD = "unix://etcd:0"


def _api_server_is_ready() -> bool:
    context = ssl.create_default_context(cafile=_KEYS / "ca.crt")
    connection = http.client.HTTPSConnection("127.0.0.1", context=context, timeout=5)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _start_etcd() -> subprocess.Popen[bytes]:
    flags = {
        "data-dir": Inside.DISKS / "etcd",
        "listen-client-urls": _ETCD,
        "advertise-client-urls": _ETCD,
        "listen-peer-urls": "unix://etcd-peers:0",
        "heartbeat-interval": 50,
        "election-timeout": 250,  # even a lone member waits this out before it serves
    }
    return daemons.start("etcd", flags, "etcd")


def _start_api_server() -> subprocess.Popen[bytes]:
    flags = {
        "etcd-servers": _ETCD,
        "watch-cache": "false",  # it needs progress notifications that etcd 3.4.16 lacks
        "advertise-address": GATEWAY,
        "secure-port": 443,
        "service-cluster-ip-range": SERVICE_RANGE,
        "tls-cert-file": _KEYS / "api-server.crt",
        "tls-private-key-file": _KEYS / "api-server.key",
        "client-ca-file": _KEYS / "ca.crt",
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": _KEYS / "service-accounts.crt",
        "service-account-signing-key-file": _KEYS / "service-accounts.key",
        "kubelet-preferred-address-types": "InternalIP",
        "kubelet-certificate-authority": _KEYS / "ca.crt",
        "kubelet-client-certificate": _KEYS / "admin.crt",
        "kubelet-client-key": _KEYS / "admin.key",
    }
    return daemons.start("kube-apiserver", flags, "kube-apiserver")


class ControlPlane:
    def __init__(self) -> None:
        """Returns once the API server is ready."""
        self._etcd = _start_etcd()
        self._api_server: subprocess.Popen[bytes] | None = None
        self.start_api_server()
        client = {"kubeconfig": STATE.kubeconfig, "leader-elect": "false", "secure-port": 0}
        controllers = client | {
            "root-ca-file": _KEYS / "ca.crt",
            "service-account-private-key-file": _KEYS / "service-accounts.key",  # for tokens in Secrets
            "kube-api-qps": 200,
            "kube-api-burst": 400,
            "pvclaimbinder-sync-period": "1s",  # a claim made while the binder starts waits for two of these
        }
        daemons.start("kube-scheduler", client, "kube-scheduler")
        daemons.start("kube-controller-manager", controllers, "kube-controller-manager")

    def start_api_server(self) -> None:
        server = self._api_server = self._api_server or _start_api_server()

        def ready() -> bool:
            if self._etcd.poll() is not None or server.poll() is not None:
                raise ClusterError("etcd or the API server ended while starting")
            return _api_server_is_ready()

        wait_until(ready, "the API server")

    def stop_api_server(self) -> None:
        if self._api_server:
            self._api_server.kill()
            self._api_server.wait()
        self._api_server = None
