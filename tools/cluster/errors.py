"""The one error that the local cluster raises, and the two usual ways to meet it."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path


class ClusterError(Exception):
    """A failure whose message is meant for a person."""


def run(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    """Returns the command's output, or raises ClusterError with its complaint."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, input=stdin, cwd=cwd, capture_output=True, text=True)
    except FileNotFoundError:
        raise ClusterError(f"{words[0]} is not on the PATH") from None
    if result.returncode != 0:
        raise ClusterError(f"`{' '.join(words)}` failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    """Returns once `condition` is true. `what` ends the sentence "waited in vain for ..."."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise ClusterError(f"waited {seconds:g} s in vain for {what}")
        time.sleep(0.1)
