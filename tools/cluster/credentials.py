"""The cluster's certificate authority, and a certificate and kubeconfig for each of its users."""

import base64
import json
from collections.abc import Iterable
from pathlib import Path

from .errors import run
from .machines import API_SERVICE, GATEWAY, Machine
from .paths import StateFolder

_LOOPBACK = "127.0.0.1"


def _issue(folder: Path, name: str, subject: str, addresses: Iterable[str] = ()) -> None:
    """Writes NAME.crt and NAME.key. The one named "ca" signs itself and the others."""
    command = ["openssl", "req", "-config", "/dev/null", "-x509", "-days", "365", "-subj", subject, "-noenc"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if name == "ca":
        command += ["-addext", "basicConstraints=critical,CA:true", "-addext", "keyUsage=keyCertSign"]
    else:
        command += ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "extendedKeyUsage=serverAuth,clientAuth"]
    if names := ",".join(f"IP:{address}" for address in addresses):
        command += ["-addext", f"subjectAltName={names}"]
    run(*command, cwd=folder)


def _write_kubeconfig(path: Path, folder: Path, user: str, server: str) -> None:
    def embedded(name: str) -> str:
        return base64.b64encode((folder / name).read_bytes()).decode()

    cluster = {"server": f"https://{server}:443", "certificate-authority-data": embedded("ca.crt")}
    keys = {"client-certificate-data": embedded(f"{user}.crt"), "client-key-data": embedded(f"{user}.key")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": user, "user": keys}],
    }
    path.touch(0o600)
    path.write_text(json.dumps(config, indent=2))


def create(state: StateFolder, machines: Iterable[Machine]) -> None:
    folder = state.credentials
    folder.mkdir(0o700)
    _issue(folder, "ca", "/CN=deepscale-local")
    _issue(folder, "api-server", "/CN=api-server", [_LOOPBACK, GATEWAY, API_SERVICE])
    _issue(folder, "service-accounts", "/CN=service-accounts")
    _issue(folder, "admin", "/O=system:masters/CN=admin")
    _write_kubeconfig(state.kubeconfig, folder, "admin", _LOOPBACK)
    for machine in machines:
        _issue(folder, machine.name, f"/O=system:nodes/CN=system:node:{machine.name}", [machine.address])
        _write_kubeconfig(folder / f"{machine.name}.kubeconfig", folder, machine.name, GATEWAY)
