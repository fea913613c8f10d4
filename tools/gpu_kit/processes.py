"""Starts the trainer's ranks and the probe, and reads what they wrote."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PATIENCE = 240  # seconds for any one run


class Fault(Exception):
    """A check has not passed."""


@dataclass(frozen=True)
class Layout:
    data: int = 1
    tensor: int = 1
    pipeline: int = 1
    expert: int = 1
    zero: int = 0
    offload: bool = False
    recompute: bool = False
    plain: bool = False  # with the operations that a failed check falls back to

    @property
    def ranks(self) -> int:
        return self.data * self.tensor * self.pipeline

    def __str__(self) -> str:
        changed = {name: value for name, value in vars(self).items() if value != getattr(Layout, name)}
        return (
            ", ".join(name if value is True else f"{name} {value}" for name, value in changed.items())
            or "one rank"
        )


def refuse_fallbacks(printed: str) -> None:
    """A run that fell back to a plain form is right, and says nothing of the fused one."""
    for line in printed.splitlines():
        if "fails its check" in line:
            raise Fault(line)


def run_probe(probe: Path, *arguments: str, seconds: float = PATIENCE) -> Any:
    try:
        done = subprocess.run([probe, *arguments], capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Fault(f"the time was up after {seconds:.0f} s") from None
    if done.returncode:
        raise Fault(f"exit code {done.returncode}: {done.stderr[-1500:]}")
    refuse_fallbacks(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def read_metrics(output: Path) -> list[Json]:
    path = output / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def rank_variables(train: Json, layout: Layout, output: Path, port: int, rank: int) -> dict[str, str]:
    sharding = {"offloadOptimizer": layout.offload, "offloadParameters": layout.offload and layout.zero == 3}
    split = {"tensor": layout.tensor, "pipeline": layout.pipeline, "expert": layout.expert}
    return {
        "DEEPSCALE_TRAIN": json.dumps(
            train | {"zero": sharding | {"stage": layout.zero}, "recompute": layout.recompute}
        ),
        "DEEPSCALE_PARALLELISM": json.dumps(split),
        "DEEPSCALE_KERNELS": "plain" if layout.plain else "fused",
        "DEEPSCALE_OUTPUT_DIR": str(output),
        "WORLD_SIZE": str(layout.ranks),
        "RANK": str(rank),
        "MASTER_PORT": str(port),
        "OMP_NUM_THREADS": "1",
        # Ranks may share a GPU only if the trainer and NCCL take each for a machine of its own. The trainer
        # does unless this is 127.0.0.1. NCCL then sends through sockets, which is right and slow.
        "MASTER_ADDR": "localhost",
        "NCCL_HOSTID": f"rank-{rank}",
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_MAX_NCHANNELS": "1",
    }


def run_trainer(
    trainer: Path, train: Json, layout: Layout, output: Path, kill_when: Callable[[], bool] = lambda: False
) -> None:
    """Returns when all ranks have finished, or have been killed because `kill_when` held."""
    with ExitStack() as stack:
        # A bound socket that does not listen keeps the port from others, and rank 0 can still take it.
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        log = stack.enter_context(output.with_suffix(".log").open("a+"))
        ranks = []
        for rank in range(layout.ranks):
            variables = rank_variables(train, layout, output, reserved.getsockname()[1], rank)
            ranks.append(
                stack.enter_context(
                    subprocess.Popen([trainer], env=os.environ | variables, stdout=log, stderr=log)
                )
            )
            stack.callback(ranks[-1].kill)
        deadline, problem = time.monotonic() + PATIENCE, ""
        while (
            not problem and not kill_when() and (codes := [each.poll() for each in ranks]) != [0] * len(ranks)
        ):
            if any(codes):
                problem = f"exit codes {codes}"
            elif time.monotonic() > deadline:
                problem = f"no end in {PATIENCE} s"
            time.sleep(0.01)
        printed = Path(log.name).read_text(errors="replace")
    if problem:
        raise Fault(f"{problem}: {printed[-1500:]}")
    refuse_fallbacks(printed)
