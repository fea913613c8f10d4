"""The Linux calls that Python's standard library lacks. Each raises OSError on failure."""

import ctypes
import os
import signal
from pathlib import Path

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC = 1, 2, 4, 8
MS_BIND, MS_REC, MS_PRIVATE, MS_SHARED = 1 << 12, 1 << 14, 1 << 18, 1 << 20
CLONE_NEWCGROUP = 1 << 25
INERT = MS_NOSUID | MS_NODEV | MS_NOEXEC

# Numbers of x86_64, the only machine that ./dev accepts.
_PIVOT_ROOT, _PRCTL, _MOUNT, _UMOUNT2 = 155, 157, 165, 166
_PIDFD_SEND_SIGNAL, _OPEN_TREE, _MOVE_MOUNT, _PIDFD_OPEN, _MOUNT_SETATTR = 424, 428, 429, 434, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MNT_DETACH, _PR_SET_PDEATHSIG = 1, 4, 2, 1
_ATTR_RDONLY, _ATTR_NOSUID, _ATTR_IDMAP = 1, 2, 1 << 20

_libc = ctypes.CDLL(None, use_errno=True)


def _call(what: str, *arguments: object) -> int:
    def native(value: object) -> object:
        if isinstance(value, str | Path):
            return os.fsencode(value)
        return ctypes.c_long(value) if isinstance(value, int) else value

    result: int = _libc.syscall(*map(native, arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot {what}: {os.strerror(code)}")
    return result


def mount(kind: str, target: Path, flags: int = 0, options: str = "") -> None:
    """Mounts a new file system, making its folder if need be."""
    target.mkdir(parents=True, exist_ok=True)
    _call(f"mount {kind} on {target}", _MOUNT, kind, target, kind, flags, options)


def set_propagation(flag: int) -> None:
    """Makes every mount of this namespace MS_PRIVATE or MS_SHARED."""
    _call("set the mounts' propagation", _MOUNT, None, "/", None, MS_REC | flag, None)


def copy_tree(source: Path, *, writable: bool, id_map: int | None = None) -> int:
    """Returns a descriptor for a private bind mount of `source` that is attached nowhere yet.

    `id_map` is a user namespace, by whose maps the mount translates the files' owners.
    """
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    tree = _call(f"bind {source}", _OPEN_TREE, _AT_FDCWD, source, flags)
    settings = _ATTR_NOSUID | (0 if writable else _ATTR_RDONLY) | (0 if id_map is None else _ATTR_IDMAP)
    attributes = (ctypes.c_uint64 * 4)(settings, 0, MS_PRIVATE, id_map or 0)
    what = f"restrict the mount of {source}" if id_map is None else f"make an idmapped mount of {source}"
    _call(what, _MOUNT_SETATTR, tree, "", _AT_EMPTY_PATH | _AT_RECURSIVE, attributes, 32)
    return tree


def attach_tree(tree: int, target: Path) -> None:
    """Mounts the result of copy_tree on `target`, which must exist, and closes the descriptor."""
    _call(f"mount on {target}", _MOVE_MOUNT, tree, "", _AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH)
    os.close(tree)


def switch_root(root: Path) -> None:
    """Makes `root` the root of this mount namespace, and drops the former one."""
    os.chdir(root)
    _call("switch the root", _PIVOT_ROOT, ".", ".")
    _call("drop the former root", _UMOUNT2, ".", _MNT_DETACH)
    os.chdir("/")


def die_with_parent() -> None:
    _call("follow the parent's death", _PRCTL, _PR_SET_PDEATHSIG, int(signal.SIGKILL))


def open_process(pid: int) -> int:
    """Returns a descriptor that stays with this very process, and becomes readable when it ends."""
    return _call(f"open process {pid}", _PIDFD_OPEN, pid, 0)


def kill_process(process: int) -> None:
    _call("kill a process", _PIDFD_SEND_SIGNAL, process, int(signal.SIGKILL), None, 0)
