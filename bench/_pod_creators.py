"""The three that create a job's pods: the operator, a bare client, and Kubernetes' own Job controller."""

import json
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cluster import ClusterError

from ._api_server import ADDRESS, ApiServer

NAMESPACE = "training"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_CONNECTIONS = 16  # as many as the operator uses


def time_to_create(server: ApiServer, pods: int, begin: Callable[[], object]) -> float:
    """Seconds until a watch has shown that many pods in the namespace."""
    seen: list[float] = []
    enough = threading.Event()

    def note(_: bytes) -> None:
        seen.append(time.monotonic())
        if len(seen) == pods:
            enough.set()

    with server.watching_pods(NAMESPACE, note):
        server.await_quiet()
        began = time.monotonic()
        begin()
        if not enough.wait(120):
            raise ClusterError(f"only {len(seen)} of {pods} pods came. The logs are in {server.logs}")
    return seen[pods - 1] - began


def _as_new(pod: dict[str, Any]) -> dict[str, Any]:
    kept = ("name", "labels", "annotations", "ownerReferences")
    return {"metadata": {key: pod["metadata"][key] for key in kept}, "spec": pod["spec"]}


def time_bare_client(server: ApiServer, pods: list[dict[str, Any]]) -> float:
    """Its requests are ready beforehand, and it parses no answer."""
    head = f"POST {PODS} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer operator\r\n"
    head += "Content-Type: application/json\r\nContent-Length: "
    bodies = [json.dumps(_as_new(pod), separators=(",", ":")) for pod in pods]
    requests = iter([f"{head}{len(body)}\r\n\r\n{body}".encode() for body in bodies])

    def send_some(_: int) -> None:
        with server.tls.wrap_socket(socket.create_connection(ADDRESS), server_hostname=ADDRESS[0]) as tls:
            tls.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for request in requests:
                tls.sendall(request)
                answer = b""
                while not answer.endswith(b"\r\n0\r\n\r\n"):  # a pod is large enough to come in chunks
                    answer += (more := tls.recv(1 << 16))
                    if not more or not answer.startswith(b"HTTP/1.1 201"):
                        raise ClusterError(f"the bare client's pod was refused: {answer.decode()}")

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        return time_to_create(server, len(pods), lambda: list(pool.map(send_some, range(_CONNECTIONS))))


def time_indexed_job(server: ApiServer, pods: list[dict[str, Any]]) -> float:
    """The controller manager has no rate limit: its default of 20 calls a second would take a minute."""
    template = {
        "metadata": {key: pods[0]["metadata"][key] for key in ("labels", "annotations")},
        "spec": pods[0]["spec"] | {"affinity": None},
    }

    def time_job(size: int) -> float:
        spec = {"completionMode": "Indexed", "completions": size, "parallelism": size, "template": template}
        job = {"metadata": {"name": f"indexed-{size}"}, "spec": spec}
        jobs = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
        return time_to_create(server, size, lambda: server.call("POST", jobs, job))

    flags = {"kubeconfig": server.kubeconfig("admin"), "controllers": "job-controller", "secure-port": 0}
    flags |= {"leader-elect": "false", "kube-api-qps": 10_000, "kube-api-burst": 10_000}
    with server.running("kube-controller-manager", flags):
        time_job(1)  # shows that it has listed everything
        server.empty_namespace(NAMESPACE)
        return time_job(len(pods))
