"""The demo through `deepscale run`, for a system that cannot host the cluster."""

import os
import signal
import subprocess
import time
from pathlib import Path

from cluster import ClusterError, wait_until

from .story import FAULT_AT_STEP, JOB_FILE, metrics, prepare, say, summarize


def _last_child(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1])


def demonstrate(folder: Path, steps: int | None = None) -> None:
    prepare(folder)
    say(f"deepscale run examples/{JOB_FILE.name}")
    settings = ["--set", f"spec.train.steps={steps}"] if steps else []
    with subprocess.Popen(["deepscale", "run", JOB_FILE, *settings], cwd=folder) as run:
        wait_until(
            lambda: len(metrics(folder)) >= FAULT_AT_STEP or run.poll() is not None, "the first checkpoints"
        )
        fault_time = time.time()
        if run.poll() is None:
            say("Killing a rank")
            os.kill(_last_child(_last_child(run.pid)), signal.SIGKILL)
    if run.returncode != 0:
        raise ClusterError("the job failed")
    summarize(folder, fault_time)
