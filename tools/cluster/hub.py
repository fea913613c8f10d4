"""A read-only stand-in for the Hugging Face hub, since the cluster has no route to the real one.

It serves ROOT/ORG/NAME/COMMIT/FILE. ROOT/ORG/NAME/refs.json gives the commits of branches and tags.
"""

import contextlib
import hashlib
import json
import re
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from .daemons import STATE
from .machines import GATEWAY, HUB_PORT

_NAME = r"(?P<name>[\w-][\w.-]*/[\w-][\w.-]*)"
_ROUTES = [
    re.compile(rf"/api/models/{_NAME}(/(?P<verb>revision)/(?P<revision>[^/]+))?"),
    re.compile(rf"/api/models/{_NAME}/(?P<verb>tree)/(?P<revision>[^/]+)/?(?P<path>.*)"),
    re.compile(rf"/{_NAME}/(?P<verb>resolve)/(?P<revision>[^/]+)/(?P<path>.+)"),
]


def refs_of(home: Path) -> dict[str, str]:
    refs: dict[str, str] = (
        json.loads((home / "refs.json").read_text()) if (home / "refs.json").exists() else {}
    )
    return refs


def set_ref(home: Path, revision: str, commit: str) -> None:
    (home / "refs.draft").write_text(json.dumps(refs_of(home) | {revision: commit, commit: commit}))
    (home / "refs.draft").replace(home / "refs.json")


def add_folder(root: Path, name: str, folder: Path, revision: str = "main") -> str:
    """Returns the commit, which follows from the contents."""
    digest = hashlib.sha1()
    for path, file in _files_in(folder).items():
        with file.open("rb") as opened:
            digest.update(path.encode() + hashlib.file_digest(opened, "sha1").digest())
    commit = digest.hexdigest()
    if commit not in refs_of(root / name):
        shutil.copytree(folder, root / name / commit, copy_function=shutil.copyfile, dirs_exist_ok=True)
    set_ref(root / name, revision, commit)
    return commit


def _files_in(folder: Path) -> dict[str, Path]:
    files = {str(file.relative_to(folder)): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {
        path: file
        for path, file in files.items()
        if not path.startswith(".") and path != "deepscale_hub.json"
    }


def _etag(commit: str, path: str) -> str:
    return hashlib.sha1(f"{commit} {path}".encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    server: "Hub"

    def do_GET(self) -> None:
        with contextlib.suppress(ConnectionError):
            self.answer()

    do_HEAD = do_GET

    def answer(self) -> None:
        route = next(filter(None, (each.fullmatch(urlsplit(self.path).path) for each in _ROUTES)), None)
        home = self.server.root / route["name"] if route else None
        if not route or not home or not refs_of(home):
            return self.refuse(404, "RepoNotFound")
        commit = refs_of(home).get(unquote(route["revision"] or "main"))
        if not commit:
            return self.refuse(404, "RevisionNotFound")
        files, path = _files_in(home / commit), unquote(route.groupdict().get("path") or "")
        if route["verb"] == "resolve":
            return (
                self.send_file(files[path], commit, path)
                if path in files
                else self.refuse(404, "EntryNotFound", commit)
            )
        if route["verb"] == "tree":
            below = [
                {"type": "file", "path": each, "size": file.stat().st_size, "oid": _etag(commit, each)}
                for each, file in files.items()
                if Path(each).is_relative_to(path)
            ]
            return self.send_json(below) if below else self.refuse(404, "EntryNotFound", commit)
        siblings = [self.describe(each, file) for each, file in files.items()]
        return self.send_json({"id": route["name"], "sha": commit, "siblings": siblings})

    def describe(self, path: str, file: Path) -> dict[str, Any]:
        return {"rfilename": path, "size": file.stat().st_size}

    def begin(self, status: int, size: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(size)}).items():
            self.send_header(name, value)
        self.end_headers()

    def refuse(self, status: int, code: str, commit: str = "") -> None:
        self.begin(status, 0, {"X-Error-Code": code} | ({"X-Repo-Commit": commit} if commit else {}))

    def send_json(self, value: object) -> None:
        body = json.dumps(value).encode()
        self.begin(200, len(body), {"Content-Type": "application/json"})
        if self.command == "GET":
            self.wfile.write(body)

    def send_file(self, file: Path, commit: str, path: str) -> None:
        size, headers = file.stat().st_size, {"X-Repo-Commit": commit, "ETag": f'"{_etag(commit, path)}"'}
        resumed = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(resumed[1]) if resumed and int(resumed[1]) < size else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        self.begin(206 if start else 200, size - start, headers)
        if self.command == "GET":
            self.send_contents(file, start)

    def send_contents(self, file: Path, start: int) -> None:
        with file.open("rb") as opened:
            self.connection.sendfile(opened, start)


class Hub(ThreadingHTTPServer):
    def __init__(self, root: Path, address: tuple[str, int], handler: type[Handler] = Handler) -> None:
        super().__init__(address, handler)
        self.root = root


if __name__ == "__main__":
    Hub(STATE.hub, (GATEWAY, HUB_PORT)).serve_forever()  # an address that only the cluster's namespace has
