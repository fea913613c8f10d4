"""A run's model from the hub: the revision that the run keeps to, and where its files are."""

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Callable
from pathlib import Path

from . import durable, hub
from .hub import Name
from .problems import Working


def look_up(model: str, output: Path) -> dict[str, str]:
    """The text of config.json, and the folder if the run has all of the model."""
    name = _pinned(Name.parse(model), output)
    if folder := _downloaded(name, output):
        return {"config": (folder / "config.json").read_text("utf-8"), "folder": str(folder)}
    return {"config": hub.config_text(name), "folder": ""}


def download(model: str, output: Path, working: Working, say: Callable[[str], None]) -> str:
    written = Name.parse(model)
    pin = _pin(written, output)
    pin.parent.mkdir(parents=True, exist_ok=True)
    name = _pinned(written, output)
    root = next(
        root
        for root in _roots(output)
        if _may_write(root / name.repository) or root.is_relative_to(_absolute(output))
    )
    say(f"fetching {name}")
    folder = hub.download(name, root, str(_absolute(output)), working)
    draft = pin.with_name(f"draft-{durable.unique()}")
    draft.mkdir()
    (draft / hub.MARK).write_bytes((folder / hub.MARK).read_bytes())
    durable.publish(draft, pin)
    durable.remove(draft)
    if (
        _pinned(written, output).revision != folder.name
    ):  # another attempt has recorded its revision meanwhile
        return download(model, output, working, say)
    say(f"this run keeps to revision {folder.name}, in {folder}")
    return str(folder)


def _absolute(output: Path) -> Path:
    return Path(os.path.abspath(output))


def _pin(name: Name, output: Path) -> Path:
    """One for each name that the job has had, so that restoring the name restores the revision."""
    return output / ".deepscale/revisions" / hashlib.sha256(str(name).encode()).hexdigest()[:16]


def _pinned(name: Name, output: Path) -> Name:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return Name(name.repository, json.loads((_pin(name, output) / hub.MARK).read_text())["revision"])
    return name


def _downloaded(name: Name, output: Path) -> Path | None:
    folders = (
        [root / name.repository / str(name.revision) for root in _roots(output)] if name.is_commit else []
    )
    return next(filter(hub.is_whole, folders), None)


def _roots(output: Path) -> list[Path]:
    """Runs side by side share their downloads, unless that is off their volume or in a place like /tmp."""
    output = _absolute(output)
    own = output / ".deepscale/hub"
    with contextlib.suppress(OSError):
        around = output.parent.stat()
        if not around.st_mode & stat.S_ISVTX and (
            not output.exists() or around.st_dev == output.stat().st_dev
        ):
            return [output.parent / ".deepscale-hub", own]
    return [own]


def _may_write(home: Path) -> bool:
    """Some of these folders may be another user's."""
    levels = [level for level in (home, *home.parents[:3]) if level.exists()]
    return all(os.access(level, os.W_OK) for level in levels[:-1] or levels)
