"""Starts a confined program that logs to the cluster's folder."""

import subprocess
from collections.abc import Mapping

from .paths import Inside, StateFolder

STATE = StateFolder(Inside.STATE)


def start(program: str, flags: Mapping[str, object], log: str) -> subprocess.Popen[bytes]:
    """Starts `program --flag=value ...`, whose output is appended to logs/LOG.log."""
    with (STATE.logs / f"{log}.log").open("ab") as output:
        command = [program, *(f"--{flag}={value}" for flag, value in flags.items())]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
