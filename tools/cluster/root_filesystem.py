"""Builds the root file system of the confined processes, and moves into it."""

import os
import uuid
from pathlib import Path

from . import syscalls
from .paths import Inside
from .syscalls import INERT, MS_RDONLY

_SYSTEM_FOLDERS = [Path(name) for name in ("/usr", "/bin", "/sbin", "/lib", "/lib64")]
_DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom", "tty")]
_CGROUPS = Path("/sys/fs/cgroup")


def _inside(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _mount_devices(root: Path) -> None:
    syscalls.mount("devpts", root / "dev/pts", options="newinstance,ptmxmode=666")
    (root / "dev/ptmx").symlink_to("pts/ptmx")
    (root / "dev/fd").symlink_to("/proc/self/fd")
    for device in _DEVICES:
        _inside(root, device).touch()
        syscalls.attach_tree(syscalls.copy_tree(device, writable=True), _inside(root, device))


def _mount_cgroups_read_only(root: Path) -> None:
    """A kubelet does not start without a cgroup tree to read."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, where, kind, options, *_ = line.split()
        if not Path(where).is_relative_to(_CGROUPS):
            continue
        target = _inside(root, Path(where))
        if kind == "tmpfs":
            syscalls.mount(kind, target, INERT, "mode=755")
        elif kind == "cgroup2":
            syscalls.mount(kind, target, INERT | MS_RDONLY)
        elif kind == "cgroup":
            unwanted = ("rw", "ro", "no", "relatime", "release_agent", "seclabel")
            controllers = [option for option in options.split(",") if not option.startswith(unwanted)]
            syscalls.mount(kind, target, INERT | MS_RDONLY, ",".join(controllers))


def _write_etc(etc: Path) -> None:
    etc.mkdir()
    (etc / "passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
    (etc / "group").write_text("root:x:0:\n")
    (etc / "hosts").write_text("127.0.0.1 localhost\n")
    (etc / "resolv.conf").touch()
    (etc / "machine-id").write_text(uuid.uuid4().hex + "\n")


def enter(trees: dict[Path, int]) -> None:
    """Replaces the root by a new one in memory, with each detached tree at its path.

    The caller is the first process of new PID, mount, network and cgroup namespaces.
    """
    root = Path("/tmp")  # any folder serves: only this namespace sees it covered
    syscalls.mount("tmpfs", root, options="mode=755")
    for folder in _SYSTEM_FOLDERS:
        if folder.is_symlink():
            _inside(root, folder).symlink_to(os.readlink(folder))
        elif folder.exists():
            trees = trees | {folder: syscalls.copy_tree(folder, writable=False)}
    for target, tree in trees.items():
        _inside(root, target).mkdir(parents=True)
        syscalls.attach_tree(tree, _inside(root, target))
    for folder in (Path("/tmp"), Path("/run"), Path("/var/tmp"), Inside.DISKS):
        _inside(root, folder).mkdir(parents=True)
    syscalls.mount("proc", root / "proc", INERT)
    syscalls.mount("sysfs", root / "sys", INERT | MS_RDONLY)
    _mount_cgroups_read_only(root)
    _mount_devices(root)
    _write_etc(root / "etc")
    syscalls.switch_root(root)
