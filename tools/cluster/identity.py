"""Who the cluster's users are on the host.

The cluster's root is never a user that owns anything on the host. Files of the person who started the
cluster belong, inside it, to the pods' user, so that the two share the storage without any chmod.
"""

import os
import pwd
import shutil
from pathlib import Path

from .errors import ClusterError, run

POD_USER = 65532
_ID_COUNT = 65536
_UNUSED_IDS = 0x7000_0000  # above what useradd and systemd hand out

type IdMap = list[tuple[int, int, int]]  # first id inside, first id outside, count


def is_host_root() -> bool:
    """Whether this process owns the kernel's settings. Ownership holds in any user namespace."""
    return os.geteuid() == 0 and os.stat("/proc/sys/kernel/panic").st_uid == 0


def _with_pod_user(first: int, pod_user: int) -> IdMap:
    after = POD_USER + 1
    return [(0, first, POD_USER), (POD_USER, pod_user, 1), (after, first + after, _ID_COUNT - after)]


def _first_subordinate_id(table: Path) -> int:
    name = pwd.getpwuid(os.geteuid()).pw_name
    for line in table.read_text().splitlines() if table.exists() else []:
        match line.split(":"):
            case [owner, first, count] if owner in (name, str(os.geteuid())) and int(count) >= _ID_COUNT:
                return int(first)
    raise ClusterError(f"{table} gives {name} no range of {_ID_COUNT} ids. Add one with usermod")


def _new_user_namespace(users: IdMap, groups: IdMap) -> int:
    """Returns a descriptor for it. Only a process outside may write its maps, so a child makes it."""
    made, tell_made = os.pipe()
    done, tell_done = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.close(tell_done)
            os.unshare(os.CLONE_NEWUSER)
            os.write(tell_made, b"!")
            os.read(done, 1)
        finally:
            os._exit(0)
    os.close(tell_made)
    try:
        if not os.read(made, 1):
            raise ClusterError("this system does not allow user namespaces")
        for kind, id_map in (("uid", users), ("gid", groups)):
            words = [[str(number) for number in row] for row in id_map]
            if is_host_root():
                Path(f"/proc/{child}/{kind}_map").write_text("\n".join(map(" ".join, words)))
            else:
                run(f"new{kind}map", str(child), *(word for row in words for word in row))
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        for descriptor in (made, done, tell_done):
            os.close(descriptor)
        os.waitpid(child, 0)


def cluster_user_namespace() -> int:
    """Returns a descriptor for a new user namespace in which the host's root has no id."""
    if is_host_root():
        return _new_user_namespace([(0, _UNUSED_IDS, _ID_COUNT)], [(0, _UNUSED_IDS, _ID_COUNT)])
    if os.geteuid() == POD_USER:
        raise ClusterError("only root can start a cluster from inside another. Run this outside ./dev exec")
    if not shutil.which("newuidmap"):
        raise ClusterError("newuidmap is missing. Install the package uidmap (or shadow-utils)")
    return _new_user_namespace(
        _with_pod_user(_first_subordinate_id(Path("/etc/subuid")), os.geteuid()),
        _with_pod_user(_first_subordinate_id(Path("/etc/subgid")), os.getegid()),
    )


def root_as_pod_user() -> int:
    """Returns the id map of a mount on which the files of the host's root belong to the pods' user."""
    id_map = [
        (0 if first == POD_USER else seen, seen, count)
        for first, seen, count in _with_pod_user(_UNUSED_IDS, _UNUSED_IDS + POD_USER)
    ]
    return _new_user_namespace(id_map, id_map)


def hand_over(folder: Path) -> None:
    """From inside: gives the folders below `folder` to the host's user, who can then delete them."""
    for parent, _, _ in os.walk(folder):
        os.chown(parent, POD_USER, POD_USER)
