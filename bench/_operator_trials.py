"""What the operator is put through on a cluster of one size."""

import itertools
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from cluster import chart, wait_until

from ._api_server import ApiServer
from ._crowd import node_name, populate
from ._job import CHECKOUT
from ._operator_process import Operator, running_operator
from ._pod_creators import (
    NAMESPACE,
    PODS,
    time_bare_client,
    time_indexed_job,
    time_to_create,
)
from ._slow_writes import LABEL, slow_status_writes
from ._stand_ins import StandIns

_JOBS = f"/apis/deepscale.io/v1alpha1/namespaces/{NAMESPACE}/deepscalejobs"
_LOGS = CHECKOUT / "build/bench-operator"
_USER_AGENT = "deepscale-operator"
_STATUS_WRITE = "update deepscalejobs/status"
_STAGES = 4  # of the example's pipeline, so a job's nodes are a multiple of it
_IDLE_SECONDS = 11  # about the time between the writes of a job


@dataclass
class Figures:
    """Each list has an entry for each round."""

    peak_mebibytes: list[float] = field(default_factory=list)
    to_lead: list[float] = field(default_factory=list)
    to_create: list[float] = field(default_factory=list)
    bare_client: list[float] = field(default_factory=list)
    indexed_job: list[float] = field(default_factory=list)
    to_reassign: list[float] = field(default_factory=list)
    pods_replaced: list[float] = field(default_factory=list)
    recovery_writes: list[float] = field(default_factory=list)
    idle_percent: list[float] = field(default_factory=list)
    progress_gaps: list[float] = field(default_factory=list)  # all of them
    other_idle_writes: int = 0
    crowded_mebibytes: list[float] = field(default_factory=list)  # one, with all jobs at once
    assignment_kilobytes: list[float] = field(default_factory=list)
    woken_by_a_used_node: list[float] = field(default_factory=list)
    woken_by_a_free_node: list[float] = field(default_factory=list)
    to_recover: list[float] = field(default_factory=list)
    to_recover_beside_slow_jobs: list[float] = field(default_factory=list)
    to_take_over: list[float] = field(default_factory=list)


class Trials:
    def __init__(self, server: ApiServer, scale: float) -> None:
        self.figures = Figures()
        self._server = server
        self._large = _STAGES * max(1, int(1024 * scale / _STAGES))
        self._jobs = round(450 * scale)
        self._waiting = max(1, round(50 * scale))
        self._nodes = round(5000 * scale)
        crowd = populate(server, self._nodes, round(20_000 * scale))
        print(
            f"{crowd}; a job of {self._large:,} nodes, and {self._jobs + self._waiting} others",
            flush=True,
        )
        server.add_namespace(NAMESPACE)
        claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Ti"}}}
        claims = f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims"
        server.call("POST", claims, {"metadata": {"name": "shared"}, "spec": claim})
        self._example = yaml.safe_load((CHECKOUT / "examples/llama-70b.yaml").read_text())

    def _apply(self, name: str, nodes: int) -> None:
        spec = self._example["spec"] | {"nodes": nodes, "volume": {"claimName": "shared"}}
        data = spec["train"]["data"] | {"path": "tokens.npy"}
        spec["train"] = spec["train"] | {"data": data, "globalBatchSize": 16 * nodes}
        self._server.call("POST", _JOBS, self._example | {"metadata": {"name": name}, "spec": spec})

    def _statuses(self) -> list[dict[str, Any]]:
        return [job.get("status", {}) for job in self._server.call("GET", _JOBS)["items"]]

    def _await_training(self, stand_ins: StandIns, jobs: int, attempt: int = 1) -> None:
        def have_begun() -> bool:
            return sum(attempt in ranks.assigned for ranks in list(stand_ins.jobs.values())) == jobs

        def are_shown() -> bool:
            return [each.get("progress", {}).get("attempt") for each in self._statuses()].count(
                attempt
            ) == jobs

        wait_until(lambda: have_begun() and are_shown(), f"attempt {attempt}; see {_LOGS}", 300)

    def large_job(self, *, with_peers: bool) -> None:
        """One round. Each of the three is alone with the API server."""
        server, figures = self._server, self.figures
        with StandIns(server, NAMESPACE) as stand_ins, running_operator(server) as operator:
            figures.to_lead.append(operator.seconds_to_list)
            figures.to_create.append(
                time_to_create(server, self._large, lambda: self._apply("large", self._large))
            )
            pods = server.call("GET", PODS)["items"]
            with stand_ins.starting_pods():
                self._await_training(stand_ins, 1)
                self._lose_node(stand_ins)
            figures.peak_mebibytes.append(operator.peak_mebibytes())
        server.empty_namespace(NAMESPACE)
        if with_peers:
            figures.bare_client.append(time_bare_client(server, pods))
            server.empty_namespace(NAMESPACE)
            figures.indexed_job.append(time_indexed_job(server, pods))
            server.empty_namespace(NAMESPACE)

    def _lose_node(self, stand_ins: StandIns) -> None:
        lost = time.time()
        stand_ins.lose_node("large", self._large // 2)
        self._await_training(stand_ins, 1, attempt=2)
        writes = [
            each for each in self._server.writes_of(_USER_AGENT, lost) if each.action != "update leases"
        ]
        # The operator's first act on its verdict is to write it down, and the next to the pods is to delete.
        deletion = [each.action for each in writes].index("delete pods")
        verdict = max(at for at, each in enumerate(writes[:deletion]) if each.action == _STATUS_WRITE)
        self.figures.to_reassign.append(stand_ins.jobs["large"].assigned[2] - writes[verdict].time)
        self.figures.assignment_kilobytes.append(stand_ins.jobs["large"].assignment_bytes / self._large / 1e3)
        self.figures.pods_replaced.append(sum(each.action == "create pods" for each in writes))
        self.figures.recovery_writes.append(len(writes) - verdict)

    def many_jobs(self, rounds: int) -> None:
        server, figures = self._server, self.figures

        def without_progress() -> list[dict[str, Any]]:
            return [status | {"progress": None, "goodput": None} for status in self._statuses()]

        with (
            StandIns(server, NAMESPACE) as stand_ins,
            running_operator(server) as operator,
            stand_ins.starting_pods(),
        ):
            for number in range(self._jobs):
                self._apply(f"small-{number}", _STAGES)
            self._await_training(stand_ins, self._jobs)
            for number in range(self._waiting):  # larger than the cluster, so they keep no node from others
                self._apply(f"waiting-{number}", self._nodes // _STAGES * _STAGES + _STAGES)
            wait_until(
                lambda: (
                    sum("goes on when" in each.get("message", "") for each in self._statuses())
                    == self._waiting
                ),
                "the jobs to wait for nodes",
                300,
            )
            before, began = without_progress(), time.time()
            for _ in range(max(2, rounds)):  # each job must write twice
                used, since = operator.processor_seconds(), time.monotonic()
                time.sleep(_IDLE_SECONDS)
                figures.idle_percent.append(
                    100 * (operator.processor_seconds() - used) / (time.monotonic() - since)
                )
            progress = defaultdict(list)
            for write in server.writes_of(_USER_AGENT, began):
                if write.action == _STATUS_WRITE:
                    progress[write.name].append(write.time)
                elif write.action != "update leases":
                    figures.other_idle_writes += 1
            figures.other_idle_writes += sum(a != b for a, b in zip(before, without_progress(), strict=True))
            figures.progress_gaps = [
                b - a for times in progress.values() for a, b in itertools.pairwise(times)
            ]

            self._apply("large", self._large)
            self._await_training(stand_ins, self._jobs + 1)
            figures.crowded_mebibytes.append(operator.peak_mebibytes())
            self._change_nodes(operator, rounds)
            self._recover_beside_slow_jobs(stand_ins, rounds)
            self._hand_over(stand_ins, operator)

    def _change_nodes(self, operator: Operator, rounds: int) -> None:
        def woken_by(node: str, value: int) -> float:
            before = operator.metric("node_wakeups_total")
            self._server.call(
                "PATCH", f"/api/v1/nodes/{node}", {"metadata": {"labels": {"round": str(value)}}}
            )
            seen_by = time.time() + 1
            wait_until(lambda: operator.metric("last_pass_timestamp_seconds") > seen_by, "a later pass")
            return operator.metric("node_wakeups_total") - before

        used = {
            pod["spec"].get("nodeName")
            for pod in self._server.call("GET", f"{PODS}?resourceVersion=0")["items"]
        } - {None}
        free = {node_name(index) for index in range(self._nodes)} - used
        for value in range(rounds):
            self.figures.woken_by_a_used_node.append(woken_by(used.pop(), value))
            self.figures.woken_by_a_free_node.append(woken_by(free.pop(), value))

    def _recover_beside_slow_jobs(self, stand_ins: StandIns, rounds: int) -> None:
        names = (f"small-{number}" for number in range(self._jobs))

        def seconds_to_recover() -> float:
            name, lost = next(names), time.time()
            stand_ins.lose_node(name, 2)
            wait_until(lambda: 2 in stand_ins.jobs[name].assigned, f"{name} to recover", 300)
            return stand_ins.jobs[name].assigned[2] - lost

        self.figures.to_recover = [seconds_to_recover() for _ in range(rounds)]
        slow = [next(names) for _ in range(max(1, self._jobs // 20))]
        for name in slow:
            self._server.call("PATCH", f"{_JOBS}/{name}", {"metadata": {"labels": {LABEL: ""}}})
        with slow_status_writes(self._server) as held:
            for _ in range(rounds):
                wait_until(lambda: held, "a write to be held up")
                self.figures.to_recover_beside_slow_jobs.append(seconds_to_recover())

    def _hand_over(self, stand_ins: StandIns, leader: Operator) -> None:
        with running_operator(self._server, stands_by=True) as standby:
            leader.stop()
            jobs = stand_ins.jobs.values()
            wait_until(lambda: all(standby.address in job.directed_at for job in jobs), "the standby to lead")
            leases = f"/apis/coordination.k8s.io/v1/namespaces/{chart.NAMESPACE}/leases"
            acquired = self._server.call("GET", f"{leases}/deepscale-operator")["spec"]["acquireTime"]
            last = max(job.directed_at[standby.address] for job in jobs)
            self.figures.to_take_over.append(last - datetime.fromisoformat(acquired).timestamp())


def measure(scale: float, rounds: int, parts: set[str]) -> Figures:
    _LOGS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, ApiServer(Path(folder), _LOGS) as server:
        trials = Trials(server, scale)
        for _ in range(rounds if "large" in parts else 0):
            trials.large_job(with_peers="peers" in parts)
        if "idle" in parts:
            trials.many_jobs(rounds)
        return trials.figures
