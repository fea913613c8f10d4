"""Fetches hf://ORG/NAME[@REVISION] through huggingface_hub, which is imported only when the hub is asked."""

import contextlib
import functools
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from . import durable
from .problems import InputError, Working, ignore_progress

SCHEME = "hf://"
MARK = "deepscale_hub.json"  # written last, so a folder that has it is whole
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
SMALL_FILE = re.compile(
    r"(generation_|tokenizer_)?config\.json|(tokenizer|vocab|merges|special_tokens_map|added_tokens|spiece|tekken|chat_template)\.[^/]*"
    r"|additional_chat_templates/[^/.][^/]*\.jinja"
)
PAUSES = (1, 3)  # seconds between tries
TIMEOUT = 30

T = TypeVar("T")


class Unreachable(InputError):
    """Asking again, or from elsewhere, may help."""


@dataclass(frozen=True)
class Name:
    repository: str
    revision: str | None = None

    @staticmethod
    def parse(text: str) -> "Name":
        found = re.fullmatch(r"(?:hf://)?([\w-][\w.-]*/[\w-][\w.-]*)(?:@([\w./+=-]+))?", text, re.ASCII)
        if not found or ".." in text:
            raise InputError(f"{text}: must be hf://ORG/NAME or hf://ORG/NAME@REVISION")
        return Name(found[1], found[2])

    @property
    def is_commit(self) -> bool:
        return bool(re.fullmatch("[0-9a-f]{40}", self.revision or ""))

    def __str__(self) -> str:
        return SCHEME + self.repository + (f"@{self.revision}" if self.revision else "")


def is_whole(folder: Path) -> bool:
    """Without weights, which a user may have deleted for room, training would start from random ones."""
    has = [(folder / name).exists() for name in (MARK, "config.json", *WEIGHTS)]
    return all(has[:2]) and any(has[2:])


def config_text(name: Name) -> str:
    """It writes nothing, since the operator's reader may have no place to."""
    hub = _library()

    def get() -> str:
        url = hub.hf_hub_url(name.repository, "config.json", revision=name.revision)
        response = hub.get_session().get(url, headers=hub.utils.build_hf_headers(), timeout=TIMEOUT)
        hub.utils.hf_raise_for_status(response)
        return str(response.text)

    return _asking(name, "cannot be fetched", get)


def download(name: Name, root: Path, owner: str, working: Working = ignore_progress) -> Path:
    """Into ROOT/ORG/NAME/COMMIT. A file there is whole and never changes, so anyone may add files.

    What an earlier process of the same `owner` has left unfinished is removed.
    """
    home = root / name.repository
    if name.is_commit and is_whole(home / str(name.revision)):
        return home / str(name.revision)
    with _scratch(root, owner) as scratch:
        hub = _library()
        api = hub.HfApi()
        info = _asking(
            name,
            "cannot be fetched",
            lambda: api.model_info(
                name.repository, revision=name.revision, files_metadata=True, timeout=TIMEOUT
            ),
        )
        exact = Name(name.repository, info.sha)
        if not exact.is_commit:
            raise InputError(f"{name}: {_endpoint()} names no commit for it. Check HF_ENDPOINT")
        folder, offered = home / str(info.sha), {file.rfilename: file for file in info.siblings or []}
        weights = next((each for each in WEIGHTS if each in offered), None)
        if not weights or "config.json" not in offered:
            lacking = "config.json" if weights else "model.safetensors or pytorch_model.bin"
            raise InputError(
                f"{name}: has no {lacking}. Name a model that transformers loads, not an adapter or GGUF"
            )
        fetch = _Fetcher(name, exact, folder, scratch, working)
        fetch([offered[each] for each in offered if SMALL_FILE.fullmatch(each)] + [offered[weights]])
        if weights.endswith(".json"):
            fetch([offered[each] for each in _shards(name, folder / weights, set(offered))])
        (scratch / MARK).write_text(json.dumps({"name": name.repository, "revision": info.sha}) + "\n")
        durable.publish(scratch / MARK, folder / MARK)
    return folder


def _shards(name: Name, index: Path, offered: set[str]) -> list[str]:
    try:
        shards = set(json.loads(index.read_text())["weight_map"].values())
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{name}: its {index.name} has no weight_map. Choose another revision") from None
    for shard in shards:
        if shard not in offered or ".." in Path(shard).parts or shard.startswith("/"):
            raise InputError(f"{name}: lacks {shard}, which its {index.name} names. Choose another revision")
    return sorted(shards)


@contextlib.contextmanager
def _scratch(root: Path, owner: str) -> Iterator[Path]:
    prefix = f".unfinished-{hashlib.sha256(os.fsencode(owner)).hexdigest()[:12]}"
    for earlier in root.glob(f"{prefix}-*"):
        durable.remove(earlier)
    scratch = root / f"{prefix}-{durable.unique()}"
    scratch.mkdir(parents=True)
    if not os.access(os.path.expanduser("~"), os.W_OK):  # as in a pod
        os.environ.setdefault("HF_XET_CACHE", str(scratch / "xet"))
    try:
        yield scratch
    finally:
        durable.remove(scratch)


@dataclass
class _Fetcher:
    name: Name
    exact: Name
    folder: Path
    scratch: Path
    working: Working

    def __call__(self, files: list[Any]) -> None:
        missing = [file for file in files if not (self.folder / file.rfilename).exists()]
        for file in missing:
            self.working(f"downloading {file.rfilename}", 0, 1)
            draft = _asking(
                self.name, f"the download of {file.rfilename} broke off", functools.partial(self._draft, file)
            )
            (self.folder / file.rfilename).parent.mkdir(parents=True, exist_ok=True)
            durable.publish(draft, self.folder / file.rfilename)

    def _draft(self, file: Any) -> Path:
        from tqdm import tqdm

        working = self.working

        class Progress(tqdm):  # type: ignore[misc]
            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"disable": True})

            def update(self, count: float = 1) -> None:
                self.n += count
                size = max(int(self.total or file.size or 0), int(self.n), 1)
                working(f"downloading {file.rfilename}", int(self.n), size)

        draft = Path(
            _library().hf_hub_download(
                self.exact.repository,
                file.rfilename,
                revision=self.exact.revision,
                local_dir=self.scratch,
                etag_timeout=TIMEOUT,
                tqdm_class=Progress,
            )
        )
        size = draft.stat().st_size
        if file.size not in (None, size) or (file.lfs and self._hash(draft, size) != file.lfs.sha256):
            draft.unlink()
            raise ValueError("what came is not the file that the hub lists")
        return draft

    def _hash(self, path: Path, size: int) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                self.working(f"checking {path.name}", file.tell() - len(block), size)
                digest.update(block)
        return digest.hexdigest()


def _library() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "critical")  # its warnings would repeat our message
    import huggingface_hub.utils

    if not os.path.isdir("/etc/ssl/certs"):  # as in our image. The downloader of large files looks there
        import certifi

        os.environ.setdefault("SSL_CERT_FILE", certifi.where())
    return huggingface_hub


def _endpoint() -> str:
    return re.sub(r"//[^/]*@", "//", _library().constants.ENDPOINT)


def _asking(name: Name, failure: str, ask: Callable[[], T]) -> T:
    """Tries again while that may help. Its errors are our own words, which never hold the token."""
    token = _library().get_token()
    if token and not re.fullmatch("[!-~]+", token):
        raise InputError(f"{name}: HF_TOKEN has spaces or other characters that no token has. Copy it again")
    pauses = list(PAUSES)
    while True:
        try:
            return ask()
        except Exception as error:  # the library passes on those of three others
            if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
                raise  # of the disk
            first: BaseException = error
            while not hasattr(first, "response") and first.__cause__:
                first = first.__cause__
            response = getattr(first, "response", None)
            if response is not None and (
                cause := refusal(response.status_code, response.headers.get("X-Error-Code"), bool(token))
            ):
                raise InputError(f"{name}: {cause}") from None
            if not pauses or _library().constants.HF_HUB_OFFLINE:
                cause = (
                    f"HTTP {response.status_code}"
                    if response is not None
                    else str(first) or type(first).__name__
                )
                cause = re.sub(r"\w+://\S+", "it", cause.replace(token, "***") if token else cause).partition(
                    "\n"
                )[0]
                raise Unreachable(
                    f"{name}: {failure}, from {_endpoint()} ({cause[:200]}). "
                    "Check the network and HF_ENDPOINT, and try again"
                ) from None
        time.sleep(pauses.pop(0))


def refusal(status: int, code: str | None, has_token: bool) -> str | None:
    """The cause and the remedy, if the hub's answer is final."""
    if status == 401 and has_token:
        return "the hub does not accept the token. Put a valid one into HF_TOKEN"
    if code == "GatedRepo" and has_token:
        return "is gated, and the token has no access to it. Accept the terms on its page with that account"
    if code == "GatedRepo":
        return "is gated. Accept the terms on its page, and put a token of that account into HF_TOKEN"
    if code == "RevisionNotFound":
        return "has no such revision. Name a branch, a tag or a commit that it has"
    if code == "EntryNotFound":
        return (
            "lacks config.json or its weights. Name a model that transformers loads, not an adapter or GGUF"
        )
    if status in (401, 404):
        return "is not on the hub, or is private. Correct the name, or put a token for it into HF_TOKEN"
    if status == 403:
        return "the hub refuses access to it. Put a token that may read it into HF_TOKEN"
    return None
