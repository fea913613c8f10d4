"""The processes below one, as /proc shows them to the caller."""

import contextlib
import os
import signal
from pathlib import Path


def descendants(pid: int) -> list[int]:
    """Parents come before their children."""
    found = [pid]
    for parent in found:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for task in Path(f"/proc/{parent}/task").iterdir():
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    found += map(int, (task / "children").read_text().split())
    return found[1:]


def signal_tree(pid: int, number: signal.Signals) -> None:
    """Signals the process and all below it, also those that they start meanwhile."""
    done: set[int] = set()
    while fresh := [each for each in (pid, *descendants(pid)) if each not in done]:
        for each in fresh:
            with contextlib.suppress(ProcessLookupError):
                os.kill(each, number)
        done.update(fresh)
