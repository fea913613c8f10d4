"""Does a placement's cost stand for time? Trains in three orders, on hosts whose uplinks are slow.

Eight hosts with one rank each are network namespaces, under switches whose uplinks `tc tbf` limits. The
orders are ours, best-fit packing of consecutive ranks, and a random one. The pipeline weight comes from the
model and the batch. The uplinks are the bottleneck by design, so a real fabric will gain less. Where best fit
finds our order, its ratio shows the noise.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cluster import wait_until

from . import _orders
from ._fabric import UPLINK_MBITS, Fabric, Place, run_confined

WARM_UP_STEPS = 2
TIMED_STEPS = 5
HIDDEN, INTERMEDIATE, LAYERS, VOCABULARY, SEQUENCE = 64, 256, 8, 256, 32
NOISE = 1.1  # times closer than this are a tie


@dataclass(frozen=True)
class Case:
    name: str
    free: list[list[int]]  # hosts under each leaf of each spine
    stages: int
    ring: int
    sequences: int  # that each pipeline takes in a step
    layers: int = LAYERS

    def places(self) -> list[Place]:
        return [
            (spine, leaf, position)
            for spine, leaves in enumerate(self.free)
            for leaf, hosts in enumerate(leaves)
            for position in range(hosts)
        ]

    def pipeline_weight(self) -> float:
        """Activations and their gradients, over what an all-reduce sends along each edge of its ring."""
        parameters = self.layers * (4 * HIDDEN + 3 * INTERMEDIATE) * HIDDEN + 2 * VOCABULARY * HIDDEN
        ring_edge = 2 * (self.ring - 1) / self.ring * parameters / self.stages
        return round(2 * self.sequences * SEQUENCE * HIDDEN / ring_edge, 2)

    def train_spec(self) -> dict[str, object]:
        model = {
            "vocab_size": VOCABULARY,
            "hidden_size": HIDDEN,
            "intermediate_size": INTERMEDIATE,
            "num_hidden_layers": self.layers,
            "num_attention_heads": 4,
        }
        return {
            "model": model,
            "data": {"path": "text.txt", "sequenceLength": SEQUENCE},
            "steps": 1000,
            "globalBatchSize": self.sequences * self.ring,
            "microBatchSize": self.sequences // 4,
            "checkpoint": {"everySteps": 1000},
        }


CASES = [
    Case("uneven leaves", [[5, 4]], stages=2, ring=4, sequences=4),
    Case("two spines", [[3, 2], [3, 2]], stages=4, ring=2, sequences=4),
    Case("heavy pipeline", [[4, 4]], stages=2, ring=4, sequences=64, layers=2),
    Case("rings fit leaves", [[4, 4]], stages=2, ring=4, sequences=4),
    Case("one ring", [[4, 4]], stages=1, ring=8, sequences=4),
    Case("one leaf", [[8]], stages=2, ring=4, sequences=4),
]


@dataclass(frozen=True)
class Result:
    cost: float
    seconds: float
    uplink_bytes: list[float]  # in a step


def _train(case: Case, fabric: Fabric, order: list[Place]) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as ranks:
        Path(folder, "text.txt").write_text(" ".join(map(str, range(20000))))
        variables = os.environ | {
            "DEEPSCALE_TRAIN": json.dumps(case.train_spec()),
            "DEEPSCALE_PARALLELISM": json.dumps({"pipeline": case.stages}),
            "DEEPSCALE_OUTPUT_DIR": "out",
            "DEEPSCALE_DEVICE": "cpu",
            "MASTER_ADDR": fabric.addresses[order[0]],
            "WORLD_SIZE": str(len(order)),
            "OMP_NUM_THREADS": "1",
        }
        log = ranks.enter_context(Path(folder, "log").open("w+"))
        processes = []
        for rank, place in enumerate(order):
            command = [*fabric.on(place), "deepscale-trainer"]
            own = variables | {"RANK": str(rank)}
            processes.append(
                ranks.enter_context(subprocess.Popen(command, cwd=folder, env=own, stdout=log, stderr=log))
            )
            ranks.callback(processes[-1].kill)

        def step_times() -> list[float]:
            if any(process.poll() is not None for process in processes):
                sys.exit(f"a rank ended:\n{Path(log.name).read_text()}")
            metrics = Path(folder, "out/metrics.jsonl")
            return (
                [json.loads(line)["time"] for line in metrics.read_text().split("\n")[:-1]]
                if metrics.exists()
                else []
            )

        wait_until(lambda: len(step_times()) >= WARM_UP_STEPS, "the first steps")
        first, before = len(step_times()), fabric.bytes_sent()
        wait_until(lambda: len(step_times()) >= first + TIMED_STEPS, "the timed steps")
        times, after = step_times()[first - 1 :], fabric.bytes_sent()
    steps = [later - earlier for earlier, later in itertools.pairwise(times)]
    return statistics.median(steps), [
        (now - then) / len(steps) for then, now in zip(before, after, strict=True)
    ]


def _measure(case: Case) -> dict[str, Result]:
    places, count = case.places(), case.stages * case.ring
    degrees = [f"-p{case.stages}", f"-d{case.ring}", f"--pp-weight={case.pipeline_weight()}"]
    orders = {
        "ours": _orders.ours(places, degrees),
        "best fit": _orders.best_fit(places, count),
        "random": _orders.shuffled(places, count),
    }
    with Fabric(places) as fabric:
        return {
            name: Result(_orders.cost(places, degrees, order), *_train(case, fabric, order))
            for name, order in orders.items()
        }


def _report() -> None:
    print(f"One rank on each host; uplinks of {UPLINK_MBITS} Mbit/s; the median of {TIMED_STEPS} steps.")
    print(f"{'':12}{'cost':>7}{'s a step':>10}{'over ours':>11}{'MB on uplinks':>15}{'on the busiest':>16}")
    misranked = []
    for case in CASES:
        print(f"{case.name}: free {case.free}, -p {case.stages} -d {case.ring}, W {case.pipeline_weight()}")
        results = _measure(case)
        for name, each in results.items():
            ratio = each.seconds / results["ours"].seconds
            print(
                f"  {name:10}{each.cost:7.2f}{each.seconds:10.3f}{ratio:11.2f}"
                f"{sum(each.uplink_bytes) / 1e6:15.2f}{max(each.uplink_bytes) / 1e6:16.2f}",
                flush=True,
            )
        misranked += [
            f"{case.name}: {cheaper} before {dearer}"
            for (cheaper, a), (dearer, b) in itertools.permutations(results.items(), 2)
            if a.cost < b.cost and a.seconds > b.seconds * NOISE
        ]
    print("Pairs that the cost ranks wrongly:", "; ".join(misranked) or "none")


def main() -> int:
    return run_confined(_report)
