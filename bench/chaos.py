"""One job through 50 random faults. CHAOS_SEED=N repeats a choice of them.

The job must succeed with the losses of an undisturbed run, lose no step to a drain, and leave no pod or
process behind.
"""

import collections
import contextlib
import os
import random
import signal
import time
from collections.abc import Callable, Iterator

from cluster import ClusterError, wait_until

from ._job import NODES, Job, fresh_cluster

_FAULTS = 50
_STEPS = 2000  # more than it gets through between the faults

# Each brings its fault on the node of a rank, and takes it away once the job has recovered.
type Fault = Callable[[Job, int], contextlib.AbstractContextManager[None]]


@contextlib.contextmanager
def _rank_killed(job: Job, rank: int) -> Iterator[None]:
    job.kill_rank(rank)
    yield


@contextlib.contextmanager
def _rank_frozen(job: Job, rank: int) -> Iterator[None]:
    os.kill(job.rank_process(rank), signal.SIGSTOP)
    yield


@contextlib.contextmanager
def _agent_killed(job: Job, rank: int) -> Iterator[None]:
    for pid in job.cluster.processes("deepscale-agent", HOSTNAME=job.pod_of(rank)["metadata"]["name"]):
        os.kill(pid, signal.SIGKILL)
    yield


@contextlib.contextmanager
def _node_lost(job: Job, rank: int) -> Iterator[None]:
    node = job.node_of(rank)
    job.cluster.kill(node)
    yield
    job.cluster.revive(node)


def _isolation(isolate: Callable[[Job, str], None]) -> Fault:
    @contextlib.contextmanager
    def fault(job: Job, rank: int) -> Iterator[None]:
        node = job.node_of(rank)
        isolate(job, node)
        yield
        job.cluster.heal(node)

    return fault


@contextlib.contextmanager
def _node_drained(job: Job, rank: int) -> Iterator[None]:
    node = job.node_of(rank)
    job.cluster.kubectl("drain", node, "--delete-emptydir-data", "--timeout=120s")
    yield
    job.cluster.kubectl("uncordon", node)


@contextlib.contextmanager
def _operator_killed_in_a_recovery(job: Job, rank: int) -> Iterator[None]:
    with _node_lost(job, rank):
        time.sleep(random.uniform(4.5, 6.5))  # around the writes that follow nodeTimeout
        job.cluster.kill_leader()
        yield


@contextlib.contextmanager
def _api_server_restarted_as_a_rank_dies(job: Job, rank: int) -> Iterator[None]:
    pid = job.rank_process(rank)
    with job.cluster.api_server_down():
        os.kill(pid, signal.SIGKILL)
    yield


_KINDS: dict[str, Fault] = {
    "rank killed": _rank_killed,
    "rank frozen": _rank_frozen,
    "agent killed": _agent_killed,
    "node lost": _node_lost,
    "node frozen": _isolation(lambda job, node: job.cluster.freeze(node)),
    "node cut off": _isolation(lambda job, node: job.cluster.cut_off(node)),
    "node cut off from its peers": _isolation(
        lambda job, node: job.cluster.cut_off(node, only_from_workers=True)
    ),
    "node drained": _node_drained,
    "operator killed in a recovery": _operator_killed_in_a_recovery,
    "API server restarted as a rank dies": _api_server_restarted_as_a_rank_dies,
}


def _torment(job: Job) -> int:
    """Returns how many steps the drains lost."""
    lost_to_drains = 0
    names = list(_KINDS) * (_FAULTS // len(_KINDS))
    random.shuffle(names)
    for number, name in enumerate(names, 1):
        attempt = job.settle(needs_spares=False)
        rank = random.randrange(NODES)
        began = time.time()
        with _KINDS[name](job, rank):
            line = job.await_attempt_after(attempt, 300)
        last = job.status()["recoveries"][-1]
        if name == "node drained":
            lost_to_drains += (
                max(each["step"] for each in job.metrics() if each["attempt"] == attempt) + 1 - line["step"]
            )
        print(
            f"{number:>2}  {name:<37} rank {rank}  {last['cause']:<11}{line['time'] - began:>5.1f} s  "
            f"attempt {line['attempt']}, step {line['step']}",
            flush=True,
        )
    return lost_to_drains


def main() -> int:
    seed = int(os.environ.get("CHAOS_SEED", random.randrange(10**6)))
    random.seed(seed)
    print(f"CHAOS_SEED={seed}")
    with fresh_cluster(6) as cluster:
        job = Job(
            cluster, "chaos", _STEPS, spareNodes=1, recovery={"maxRestarts": _FAULTS, "hangTimeout": "15s"}
        )
        try:
            lost_to_drains = _torment(job)
            cluster.kubectl("wait", "--for=condition=Succeeded", "dsj/chaos", "--timeout=1h")
        except ClusterError:
            print(
                cluster.kubectl("describe", "dsj", "chaos"), cluster.kubectl("get", "pods", "--output=wide")
            )
            raise
        status = job.status()

        def left_behind() -> int:
            pods = [pod for pod in job.pods() if pod["status"]["phase"] != "Succeeded"]
            return len(pods) + len(
                cluster.processes("deepscale-agent") + cluster.processes("deepscale-trainer")
            )

        with contextlib.suppress(ClusterError):
            wait_until(lambda: not left_behind(), "its pods and processes to end")
        left = left_behind()
        job.delete()
    differing = job.differing_losses()
    causes = ", ".join(
        f"{count} {cause}" for cause, count in collections.Counter(status["recoveryCounts"]).most_common()
    )
    print(
        f"succeeded after {_FAULTS} faults in {status['attempt']} attempts ({causes}); "
        f"{differing} losses differ from an undisturbed run (0); "
        f"{left} pods and processes left behind (0); "
        f"{lost_to_drains} steps lost to drains (0)"
    )
    return 0 if differing == left == lost_to_drains == 0 else 1
