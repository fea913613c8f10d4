"""The operator as a process, with the chart's permissions."""

import contextlib
import os
import re
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from cluster import chart, wait_until

from ._api_server import ApiServer, processor_seconds
from ._job import CHECKOUT


class Operator:
    def __init__(self, process: subprocess.Popen[bytes], address: str, seconds_to_list: float) -> None:
        self._process = process
        self._proc = Path(f"/proc/{process.pid}")
        self.address = address
        self.seconds_to_list = seconds_to_list

    def peak_mebibytes(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", (self._proc / "status").read_text())[0]) / 1024

    def processor_seconds(self) -> float:
        return processor_seconds(self._process)

    def metric(self, name: str) -> float:
        request = urllib.request.Request(
            f"https://{self.address}:8443/metrics", headers={"Authorization": "Bearer admin"}
        )
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it signs its own certificate
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=unchecked)
        )
        with opener.open(request) as answer:
            return float(
                re.findall(rf"^deepscale_operator_{name} (\S+)", answer.read().decode(), re.MULTILINE)[0]
            )

    def stop(self) -> None:
        """It hands the lease on."""
        self._process.terminate()
        self._process.wait()


@contextlib.contextmanager
def running_operator(server: ApiServer, *, stands_by: bool = False) -> Iterator[Operator]:
    """A new process, once it has listed everything."""
    address, log, sign = (
        ("127.0.0.2", "standby", "watching") if stands_by else ("127.0.0.1", "leader", "leading, with")
    )
    flags = {"namespace": chart.NAMESPACE, "address": address}
    flags |= {"trainer-image": "localhost/trainer", "trainer-cuda-image": "localhost/trainer-cuda"}
    variables = os.environ | {"KUBECONFIG": str(server.kubeconfig("operator"))}
    path = server.logs / f"{log}.log"
    began = time.monotonic()
    with server.running(CHECKOUT / "build/bin/deepscale-operator", flags, variables, log) as process:
        wait_until(lambda: sign in path.read_text(), f"the operator's first list; see {path}", 300)
        operator = Operator(process, address, time.monotonic() - began)
        yield operator
        operator.stop()
