"""An admission webhook that holds up each write to the status of some jobs."""

import base64
import contextlib
import http.server
import json
import ssl
import threading
from collections.abc import Iterator

from ._api_server import ApiServer

LABEL = "slow"
_SECONDS = 25
_HOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@contextlib.contextmanager
def slow_status_writes(server: ApiServer) -> Iterator[set[str]]:
    """For the jobs that have the label. It gives the names of those whose write is being held."""
    held: set[str] = set()
    is_over = threading.Event()

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            held.add(request["name"])
            is_over.wait(_SECONDS)
            held.discard(request["name"])
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(
                json.dumps(review | {"response": {"uid": request["uid"], "allowed": True}}).encode()
            )

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(server.certificate, server.certificate.with_suffix(".key"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hook) as listener:
        listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever).start()
        rule = {"apiGroups": ["deepscale.io"], "apiVersions": ["*"], "operations": ["UPDATE"]}
        hook = {
            "name": "slow.bench.test",
            "clientConfig": {
                "url": f"https://127.0.0.1:{listener.server_port}",
                "caBundle": base64.b64encode(server.certificate.read_bytes()).decode(),
            },
            "rules": [rule | {"resources": ["deepscalejobs/status"]}],
            "objectSelector": {"matchExpressions": [{"key": LABEL, "operator": "Exists"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        try:
            server.call("POST", _HOOKS, {"metadata": {"name": "slow"}, "webhooks": [hook]})
            yield held
            server.call("DELETE", f"{_HOOKS}/slow")
        finally:
            is_over.set()
            listener.shutdown()
