"""Runs one of this package's modules as the first process of seven new namespaces.

Every kubelet, container runtime and image build descends from a process started this way.

A kubelet that is the host's root would rewrite kernel settings and manage the host's cgroups, so never loosen
this to make something start. The cluster's root is an unprivileged id of the host, and its network has no
link to the host's. Of the host's folders it can write only to its own and to its image store.
"""

import json
import os
import sys
from pathlib import Path

from . import identity
from .paths import PACKAGE, Inside, folder_from_dev

MACHINE_NAMESPACES = os.CLONE_NEWNS | os.CLONE_NEWNET | os.CLONE_NEWIPC | os.CLONE_NEWUTS

type Binds = dict[Path, Path]  # where inside, from where on the host


def python_module(module: str, *arguments: str) -> list[str]:
    """The command line of one of this package's modules, inside."""
    return [str(Inside.ENVIRONMENT / "bin/python"), "-m", f"{PACKAGE.name}.{module}", *arguments]


def command(program: list[str], *, read_only: Binds, writable: Binds) -> list[str]:
    """Returns a command line that runs `program` confined and exits as it does.

    Killing that command ends everything that `program` started.
    """
    environment = folder_from_dev("CONDA_PREFIX")
    read_only = read_only | {Inside.ENVIRONMENT: environment, Inside.MODULES / PACKAGE.name: PACKAGE}
    binds = [(str(inside), str(host), inside in writable) for inside, host in (read_only | writable).items()]
    launcher = ["env", f"PYTHONPATH={PACKAGE.parent}", sys.executable, "-m", f"{PACKAGE.name}.launcher"]
    return [*launcher, json.dumps(binds), *program]


def require_confinement() -> None:
    """Ends a module that was not started by the launcher, before it starts anything."""
    if os.getpid() != 1 or identity.is_host_root() or not (Inside.MODULES / PACKAGE.name).is_mount():
        sys.exit("This runs only inside the cluster's namespaces. Use ./dev cluster up")
