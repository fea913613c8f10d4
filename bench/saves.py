"""Kills a job at 100 random moments of saving. It must resume each time, bit for bit."""

import contextlib
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from cluster.paths import CHECKOUT

# Its state takes far longer to write than a step does to compute, and it saves after each.
_SETTINGS = [
    "nodes=4",
    "parallelism.pipeline=2",
    "train.zero.stage=3",
    "train.model.hidden_size=256",
    "train.data.sequenceLength=2",
    f"train.data.path={CHECKOUT / 'LICENSE'}",
    "train.globalBatchSize=8",
    "train.optimizer.schedule=constant",
    "train.checkpoint={everySteps: 1, keep: 1}",
    "train.steps=100000000",
    "recovery.maxRestarts=0",
    "outputDir=killed",
]


def _command(*settings: str) -> list[str]:
    flags = [f"--set=spec.{setting}" for setting in (*_SETTINGS, *settings)]
    return ["deepscale", "run", str(CHECKOUT / "examples/tiny-llama.yaml"), *flags]


def _metrics(output: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]


def _children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def _kill_once(folder: Path, generation: int, chance: random.Random) -> bool:
    """Returns whether it left a checkpoint half written."""
    staging = folder / f"killed/.deepscale/staging-{generation}"
    with subprocess.Popen(_command(), cwd=folder, stderr=subprocess.PIPE, text=True) as run:
        while not (staging.exists() and any(name.startswith("step-") for name in os.listdir(staging))):
            assert run.poll() is None, f"start {generation} did not resume: {run.communicate()[1]}"
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.25))  # several saves long, so publishing and pruning are hit too
        ranks = [rank for agent in _children(run.pid) for rank in _children(agent)]
        for rank in chance.sample(ranks, chance.choice([1, len(ranks)])):
            with contextlib.suppress(ProcessLookupError):
                os.kill(rank, signal.SIGKILL)
        printed = run.communicate()[1]
    assert "damaged" not in printed, printed
    return any(staging.glob("step-*"))


def kill_while_saving(folder: Path, kills: int, seed: int = 0) -> int:
    """Returns how many kills left a checkpoint half written. Raises AssertionError if a resume fails."""
    chance = random.Random(seed)
    half_written = sum(_kill_once(folder, generation, chance) for generation in range(1, kills + 1))
    steps = max(line["step"] for line in _metrics(folder / "killed")) + 1
    for output in ("killed", "undisturbed"):
        settings = [f"outputDir={output}", f"train.steps={steps}", f"train.checkpoint.everySteps={steps}"]
        subprocess.run(_command(*settings), cwd=folder, check=True, capture_output=True)
    wanted = [line["loss"] for line in _metrics(folder / "undisturbed")]
    lines = _metrics(folder / "killed")
    assert {line["step"] for line in lines} == set(range(1, steps + 1)), "a step is missing"
    assert all(line["loss"] == wanted[line["step"] - 1] for line in lines), "a loss differs"
    return half_written


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        half_written = kill_while_saving(Path(folder), kills=100)
    print(f"100 of 100 kills were resumed bit for bit; {half_written} left a checkpoint half written")
    return 0
