"""The local cluster's hub on loopback, with the real one's ways to refuse and to fail."""

import contextlib
import hashlib
import threading

from cluster import hub

TOKEN = "hf_" + "s3cret" * 5


class _Handler(hub.Handler):
    def answer(self):
        server, token = self.server, self.headers.get("Authorization", "").removeprefix("Bearer ")
        server.requests.append(f"{self.command} {self.path}")
        if token and token != TOKEN:
            return self.begin(401, 0, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if server.fault == "down":
            return self.begin(503, 0, {})
        is_refused = server.fault == "gated for all" or (server.fault == "gated" and not token)
        if is_refused and "/resolve/" in self.path:  # anyone may list the files
            return self.refuse(403 if token else 401, "GatedRepo")
        return super().answer()

    def describe(self, path, file):
        large = {
            "size": file.stat().st_size,
            "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
            "pointerSize": 1,
        }
        return super().describe(path, file) | ({"lfs": large} if file.suffix == ".safetensors" else {})

    def send_contents(self, file, start):
        contents = file.read_bytes()[start:]
        if file.suffix == ".safetensors" and self.server.fault == "breaks off":
            contents = contents[: len(contents) // 2]
        if file.suffix == ".safetensors" and self.server.fault == "garbles":
            contents = contents[:-1] + bytes([contents[-1] ^ 1])
        self.wfile.write(contents)

    def log_message(self, *_):
        pass


class Hub(hub.Hub):
    def __init__(self, root):
        super().__init__(root, ("127.0.0.1", 0), _Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.fault, self.requests = None, []

    def add(self, name, folder, revision="main"):
        return hub.add_folder(self.root, name, folder, revision)

    def downloads(self):
        return [
            each.rpartition("/")[2]
            for each in self.requests
            if each.startswith("GET") and "/resolve/" in each
        ]


@contextlib.contextmanager
def serving(folder, monkeypatch):
    """Programs that are started meanwhile use it, and have no token and no cache."""
    with Hub(folder / "hub") as server:
        monkeypatch.setenv("HF_ENDPOINT", server.endpoint)
        monkeypatch.setenv("HF_HOME", str(folder / "hf-home"))
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN_PATH"):
            monkeypatch.delenv(name, raising=False)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
