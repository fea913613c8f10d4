"""When things happened in a recovery."""

import contextlib
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cluster import Cluster, wait_until


class Recovery(NamedTuple):
    """Seconds until the fault is noticed, from then until all ranks start, and on to the first step."""

    notice: float
    replace: float
    restart: float

    @classmethod
    def between(cls, fault: float, noticed: float, replaced: float, stepped: float) -> "Recovery":
        return cls(noticed - fault, replaced - noticed, stepped - replaced)

    @property
    def total(self) -> float:
        return sum(self)


@contextlib.contextmanager
def watching(
    cluster: Cluster, subject: list[str], template: str
) -> Iterator[Callable[[Callable[[str], bool]], float]]:
    """Yields a function that tells when `kubectl get --watch` first showed a line that passes a test."""
    lines: list[tuple[float, str]] = []
    command = cluster.command("kubectl", "get", *subject, "--watch", f'--output=jsonpath={template}{{"\\n"}}')
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:

        def read() -> None:
            for line in watch.stdout or []:
                lines.append((time.time(), line.strip()))

        def first(test: Callable[[str], bool]) -> float:
            wait_until(lambda: any(test(line) for _, line in lines), "the watch to show it")
            return next(when for when, line in lines if test(line))

        reader = threading.Thread(target=read)
        reader.start()
        try:
            wait_until(lambda: lines, "the watch to begin")
            yield first
        finally:
            watch.kill()
            reader.join()
