"""Gives files and folders their names only once they are whole on the disk, and never changes them after."""

import contextlib
import errno
import os
import shutil
from pathlib import Path


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:  # some network file systems commit folders by themselves, and refuse the call
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def publish(draft: Path, path: Path) -> None:
    """If another process was quicker, its work stays, since it may be in use by now."""
    for each in [*(draft.iterdir() if draft.is_dir() else []), draft]:
        sync(each)
    if not path.exists():
        try:
            draft.rename(path)
        except OSError:
            if not path.exists():
                raise
    sync(path.parent)


def remove(folder: Path) -> None:
    """A writer that still works in it fails, and cannot publish half of it."""
    with contextlib.suppress(OSError):
        folder = folder.rename(folder.with_name(folder.name + "-removed"))
    shutil.rmtree(folder, ignore_errors=True)


def unique() -> str:
    return os.urandom(6).hex()
