"""The demo on the local cluster."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from cluster import Cluster, ClusterError, wait_until

from .story import FAULT_AT_STEP, JOB_FILE, NAME, metrics, prepare, say, summarize

_POD_COLUMNS = (
    r"NAME:.metadata.name,RANK:.metadata.labels.deepscale\.io/node-rank,NODE:.spec.nodeName,"
    "STATUS:.status.phase,GIVEN-UP:.metadata.deletionTimestamp"
)


class _Watch:
    """Prints the job's status whenever it changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._shown = ""
        self._next_look = 0.0
        self.phase = ""

    def until(self, condition: Callable[[], bool], what: str) -> None:
        wait_until(lambda: self._look() or condition(), what, seconds=600)

    def _look(self) -> bool:
        if time.monotonic() < self._next_look:  # kubectl takes CPU time from the ranks
            return False
        self._next_look = time.monotonic() + 1
        status = json.loads(self._cluster.kubectl("get", "dsj", NAME, "-o", "json")).get("status", {})
        self.phase = status.get("phase", "")
        progress = (
            "step {step}/{steps}, loss {loss}".format(**status["progress"]) if "progress" in status else ""
        )
        line = f"   {self.phase:<11}{status.get('message') or progress}"
        if self.phase and line != self._shown:
            print(line, flush=True)
        self._shown = line
        if self.phase == "Failed":
            raise ClusterError(f"the job failed: {status['message']}")
        return False


def _show_job(cluster: Cluster) -> None:
    print(f"\n{cluster.kubectl('get', 'dsj')}")
    print(cluster.kubectl("get", "pods", f"--output=custom-columns={_POD_COLUMNS}"), end="", flush=True)


def _train_through_a_power_cut(cluster: Cluster) -> None:
    prepare(cluster.storage)
    say(f"kubectl apply -f examples/{JOB_FILE.name}")
    cluster.kubectl("apply", "-f", str(JOB_FILE))
    watch = _Watch(cluster)
    watch.until(lambda: watch.phase == "Running", "training to start")
    _show_job(cluster)
    victim = cluster.kubectl("get", "pods", "-l", "deepscale.io/node-rank=1", "-o", "jsonpath={..nodeName}")
    watch.until(lambda: len(metrics(cluster.storage)) >= FAULT_AT_STEP, "the first checkpoints")

    say(f"Cutting the power of {victim}")
    fault_time = time.time()
    cluster.kill(victim)
    watch.until(lambda: watch.phase == "Succeeded", "the job to finish")
    survivors = ["pods", f"--field-selector=spec.nodeName!={victim}"]
    cluster.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", *survivors, "--timeout=60s")
    _show_job(cluster)
    print(f"\n{cluster.kubectl('events', f'--for=dsj/{NAME}')}", end="")
    summarize(cluster.storage, fault_time)


def demonstrate(folder: Path) -> None:
    cluster = Cluster(folder)
    cluster.down()  # in case an earlier demo was killed
    say("Starting Kubernetes with 4 nodes, and installing the chart")
    cluster.up()
    try:
        _train_through_a_power_cut(cluster)
    finally:
        cluster.down()
