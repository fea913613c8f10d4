"""Seconds from a fault to the next step, beside torchrun in an Indexed Job; and which nodes are replaced.

The job is examples/tiny-llama.yaml with the default nodeTimeout, and its image is on every node. A time ends
with the new attempt's first line in metrics.jsonl, and is split into noticing, replacing and restarting. The
peer is `torchrun --max-restarts` with plain DDP on a model of that size, with short heartbeats and no
toleration for a lost node. Python's start-up is most of its restart.

It then slows one node, which must be replaced, and trains for ten minutes with every core busy, during which
none may be. The machine must be otherwise idle: other work can double our times, quadruple the peer's, and
hide the slow node.
"""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from cluster import Cluster

from ._job import CHECKOUT, Job, fresh_cluster
from ._timeline import Recovery, watching
from ._torchrun_job import TorchrunJob

_ROUNDS = 3
_LEASE_SECONDS = 10
_SATURATED_SECONDS = 600


def _time(job: Job, attempt: int, fault: Callable[[], None]) -> Recovery:
    with watching(job.cluster, ["dsj", job.name], "{.status.phase} {.status.attempt}") as first:
        began = time.time()
        fault()
        stepped = job.await_attempt_after(attempt)["time"]
        noticed = first(lambda line: line.startswith("Recovering"))
        return Recovery.between(began, noticed, first(lambda line: int(line.split()[1]) > attempt), stepped)


def _kill_rank(job: Job, rank: int) -> Recovery:
    attempt = job.settle()
    pid = job.rank_process(rank)
    return _time(job, attempt, lambda: os.kill(pid, signal.SIGKILL))


def _lose_node(job: Job, rank: int, *, with_leader: bool = False) -> Recovery:
    attempt = job.settle()
    node = job.node_of(rank)

    def fault() -> None:
        job.cluster.kill(node)
        if with_leader:
            job.cluster.kill_leader()

    recovery = _time(job, attempt, fault)
    job.cluster.revive(node)
    return recovery


def _report(name: str, recoveries: list[Recovery]) -> float:
    notice, replace, restart = (statistics.median(phase) for phase in zip(*recoveries, strict=True))
    totals = [each.total for each in recoveries]
    median = statistics.median(totals)
    spread = f"({min(totals):.1f} to {max(totals):.1f})"
    print(f"{name:<44}{notice:>7.1f}{replace:>8.1f}{restart:>8.1f}{median:>7.1f}  {spread}", flush=True)
    return median


def compare(cluster: Cluster) -> dict[str, bool]:
    print(f"{f'seconds, medians of {_ROUNDS}':<44} notice replace restart  total")
    job = Job(cluster, "plain")
    job.settle()
    pods = {pod["metadata"]["uid"] for pod in job.pods()}
    rank = _report("a rank is killed", [_kill_rank(job, each) for each in range(_ROUNDS)])
    kept_pods = pods == {pod["metadata"]["uid"] for pod in job.pods()}
    node = _report("a node loses power", [_lose_node(job, each) for each in range(_ROUNDS)])
    job.delete()
    spared = Job(cluster, "spared", spareNodes=1)
    spare = _report("a node loses power, with a spare", [_lose_node(spared, each) for each in range(_ROUNDS)])
    both = _report(
        "the same, and the operator's leader dies",
        [_lose_node(spared, each, with_leader=True) for each in range(_ROUNDS)],
    )
    spared.delete()

    peer = TorchrunJob(cluster)
    peer_rank = _report("torchrun: a rank is killed", [peer.kill_rank() for _ in range(_ROUNDS)])
    peer_node = _report("torchrun: a node loses power", [peer.lose_node() for _ in range(_ROUNDS)])
    peer.delete()
    differing = job.differing_losses() + spared.differing_losses()
    return {
        f"a killed rank {rank:.1f} s (3, and no new pod)": rank <= 3 and kept_pods,
        f"a lost node {node:.1f} s (15)": node <= 15,
        f"with a spare {spare:.1f} s (10)": spare <= 10,
        f"with the leader {both:.1f} s ({10 + _LEASE_SECONDS})": both <= 10 + _LEASE_SECONDS,
        f"{peer_node / node:.1f} times sooner than torchrun after a node (5)": peer_node >= 5 * node,
        f"{peer_rank / rank:.1f} times after a rank (1)": peer_rank >= rank,
        f"{differing} losses differ from an undisturbed run (0)": differing == 0,
    }


def count_writes() -> dict[str, bool]:
    """No machine holds 1,000 kubelets, so this drives the decision function."""
    test = [
        str(CHECKOUT / "build/tests/bin/operator_test"),
        "--gtest_filter=Recovery.CostsTheSameWritesAtAnySize",
    ]
    return {
        "the same writes at 4 nodes and at 1,000": "PASSED  ] 1 test"
        in subprocess.run(test, capture_output=True, text=True).stdout
    }


def saturate(cluster: Cluster) -> dict[str, bool]:
    job = Job(cluster, "saturated", spareNodes=1)
    job.settle()
    pods = {pod["metadata"]["uid"] for pod in job.pods()}
    with contextlib.ExitStack() as stack:
        for _ in range(2 * (os.process_cpu_count() or 1)):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill
            )
        time.sleep(_SATURATED_SECONDS)
    replaced = len(pods - {pod["metadata"]["uid"] for pod in job.pods()})
    attempt = job.status()["attempt"]
    job.delete()
    return {
        f"{replaced} healthy nodes replaced in {_SATURATED_SECONDS} s of full load (0)": replaced == 0
        and attempt == 1
    }


def throttle(cluster: Cluster) -> dict[str, bool]:
    job = Job(cluster, "throttled", spareNodes=1)
    job.settle()
    node, pid, began = job.node_of(1), job.rank_process(1), time.monotonic()
    with contextlib.suppress(ProcessLookupError):
        while time.monotonic() - began < 300:  # the rank runs for a quarter of the time
            for number, seconds in ((signal.SIGSTOP, 0.009), (signal.SIGCONT, 0.003)):
                os.kill(pid, number)
                time.sleep(seconds)
    seconds = time.monotonic() - began
    job.settle(needs_spares=False)  # the only node left for one is banned
    recoveries = [
        (each["cause"], each["node"], each.get("lostSteps")) for each in job.status().get("recoveries", [])
    ]
    job.delete()
    return {
        f"a slow node replaced after {seconds:.0f} s, with no step lost": recoveries
        == [("SlowNode", node, 0)]
    }


def main() -> int:
    with fresh_cluster(4) as cluster:
        results = compare(cluster) | count_writes() | throttle(cluster) | saturate(cluster)
    print("; ".join(text if is_met else f"MISSED: {text}" for text, is_met in results.items()))
    return 0 if all(results.values()) else 1
