"""A real etcd and API server on loopback. Use it only through `run_confined`."""

import base64
import contextlib
import http.client
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import Any

from cluster import ClusterError, chart, wait_until
from cluster.errors import run

ADDRESS = ("127.0.0.1", 6443)
_ETCD = "127.0.0.1:2379"
# Each token is its user's short name.
_USERS = {
    "admin": "admin,1,system:masters",
    "operator": f'system:serviceaccount:{chart.NAMESPACE}:deepscale-operator,2,"system:serviceaccounts"',
}
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}],
}


@dataclass(frozen=True)
class Write:
    time: float  # when it arrived
    action: str  # such as "update deepscalejobs/status"
    name: str


def processor_seconds(process: subprocess.Popen[bytes]) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class ApiServer(contextlib.ExitStack):
    def __init__(self, folder: Path, logs: Path) -> None:
        """Returns once it serves, with the chart's CRD and roles. No controller runs, so no pod starts."""
        super().__init__()
        self.logs = logs
        self._folder = folder
        self.certificate = folder / "apiserver.crt"
        self._connections = threading.local()
        etcd = {"data-dir": folder / "etcd", "max-request-bytes": 8 << 20}
        etcd |= dict.fromkeys(["listen-client-urls", "advertise-client-urls"], f"http://{_ETCD}")
        self.enter_context(self.running("etcd", etcd))
        self._process = self.enter_context(self.running("kube-apiserver", self._prepare()))
        wait_until(self._is_ready, f"the API server. The logs are in {logs}")
        self.add_namespace(chart.NAMESPACE)
        run(*chart.install_command(), f"--kubeconfig={self.kubeconfig('admin')}")

    def _prepare(self) -> dict[str, object]:
        folder = self._folder
        run("openssl", "genrsa", "-out", folder / "accounts.key")
        (folder / "tokens").write_text("".join(f"{token},{user}\n" for token, user in _USERS.items()))
        (folder / "audit-policy").write_text(json.dumps(_AUDIT_POLICY))
        return {
            "etcd-servers": f"http://{_ETCD}",
            "bind-address": ADDRESS[0],
            "advertise-address": ADDRESS[0],
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/24",
            "cert-dir": folder,
            "token-auth-file": folder / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": "deepscale-bench",
            "service-account-key-file": folder / "accounts.key",
            "service-account-signing-key-file": folder / "accounts.key",
            "audit-policy-file": folder / "audit-policy",
            "audit-log-path": folder / "audit",
            "audit-log-maxsize": 4096,
        }

    def _is_ready(self) -> bool:
        try:
            self.tls = ssl.create_default_context(cafile=self.certificate)
            with contextlib.closing(self._connect()) as connection:
                self._send(connection, "GET", "/readyz")
        except (OSError, ClusterError):
            return False
        return True

    @contextlib.contextmanager
    def running(
        self,
        program: str | Path,
        flags: dict[str, Any],
        variables: dict[str, str] | None = None,
        name: str = "",
    ) -> Iterator[subprocess.Popen[bytes]]:
        with (self.logs / f"{name or Path(program).name}.log").open("wb") as log:
            command = [program, *(f"--{flag}={value}" for flag, value in flags.items())]
            process = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def kubeconfig(self, user: str) -> Path:
        authority = str(self.certificate)
        cluster = {"server": "https://{}:{}".format(*ADDRESS), "certificate-authority": authority}
        config = {
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": user}}],
            "clusters": [{"name": "bench", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}}],
        }
        path = self._folder / f"{user}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(*ADDRESS, context=self.tls)

    @staticmethod
    def _send(
        connection: http.client.HTTPSConnection, method: str, path: str, body: Any = None, accept: str = "*/*"
    ) -> http.client.HTTPResponse:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": "Bearer admin", "Content-Type": kind, "Accept": accept}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        answer = connection.getresponse()
        if answer.status >= 300:
            raise ClusterError(f"{method} {path}: {answer.read().decode()}")
        return answer

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """As the administrator, on a connection that the calling thread keeps."""
        if not hasattr(self._connections, "own"):
            self._connections.own = self._connect()
        try:
            return json.load(self._send(self._connections.own, method, path, body))
        except (ConnectionError, ssl.SSLEOFError):  # the server has closed it for being idle
            self._connections.own = self._connect()
            return json.load(self._send(self._connections.own, method, path, body))

    def await_quiet(self) -> None:
        """Has it collect its garbage first, which takes as long as a trial and could fall into one."""
        with contextlib.closing(self._connect()) as connection:
            self._send(connection, "GET", "/debug/pprof/heap?gc=1").read()

        def is_quiet() -> bool:
            before = processor_seconds(self._process)
            time.sleep(1)
            return processor_seconds(self._process) - before < 0.1

        wait_until(is_quiet, "the API server to fall quiet")

    def add_namespace(self, name: str) -> None:
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})

    @contextlib.contextmanager
    def watching_pods(self, namespace: str, on_added: Callable[[bytes], None]) -> Iterator[None]:
        """Tells of each pod that exists or comes, from another thread: an event with only its metadata."""
        connection = self._connect()
        accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
        path = f"/api/v1/namespaces/{namespace}/pods?watch=true&resourceVersion=0"
        events = self._send(connection, "GET", path, accept=accept)

        def follow() -> None:
            with contextlib.suppress(OSError, http.client.IncompleteRead):
                for line in events:
                    if line.startswith(b'{"type":"ADDED"'):
                        on_added(line)

        with socket.fromfd(connection.sock.fileno(), socket.AF_INET, socket.SOCK_STREAM) as plain:
            thread = threading.Thread(target=follow)
            thread.start()
            try:
                yield
            finally:
                plain.shutdown(socket.SHUT_RDWR)
                thread.join()
                connection.close()

    def writes_of(self, user_agent: str, since: float) -> list[Write]:
        """From the audit log, oldest first."""
        writes = []
        for line in (self._folder / "audit").read_text().split("\n")[:-1]:
            if f'"userAgent":"{user_agent}"' in line:
                event = json.loads(line)
                target = event["objectRef"]
                resource = "/".join(filter(None, [target["resource"], target.get("subresource")]))
                arrived = datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()
                writes.append(Write(arrived, f"{event['verb']} {resource}", target.get("name", "")))
        return sorted((each for each in writes if each.time >= since), key=lambda each: each.time)

    # What follows goes past the API server, which would take minutes over it.

    @staticmethod
    def _etcd(verb: str, request: Any) -> Any:
        with contextlib.closing(http.client.HTTPConnection(_ETCD)) as connection:
            connection.request("POST", f"/v3/kv/{verb}", json.dumps(request))
            answer = json.load(connection.getresponse())
        if "error" in answer:
            raise ClusterError(f"etcd: {answer['error']}")
        return answer

    def multiply(self, key: str, copies: Iterable[dict[str, str]]) -> None:
        """Replaces a stored object by copies, in each of which some texts give way to others as long."""
        original = f"/registry/{key}".encode()
        removed = self._etcd("deleterange", {"key": _encoded(original), "prev_kv": True})
        stored = base64.b64decode(removed["prev_kvs"][0]["value"])

        def altered(data: bytes, changes: dict[str, str]) -> str:
            for old, new in changes.items():
                assert len(old) == len(new)
                data = data.replace(old.encode(), new.encode())
            return _encoded(data)

        for batch in batched(copies, 100, strict=False):
            puts = [{"key": altered(original, each), "value": altered(stored, each)} for each in batch]
            self._etcd("txn", {"success": [{"request_put": put} for put in puts]})

    def empty_namespace(self, name: str) -> None:
        for kind in ("deepscale.io/deepscalejobs", "jobs", "pods"):
            prefix = f"/registry/{kind}/{name}".encode()
            self._etcd("deleterange", {"key": _encoded(prefix + b"/"), "range_end": _encoded(prefix + b"0")})
        cached = f"/api/v1/namespaces/{name}/pods?resourceVersion=0"
        wait_until(lambda: not self.call("GET", cached)["items"], "the API server to forget the pods")
