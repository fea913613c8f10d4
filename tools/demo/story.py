"""What the demo on the cluster and the one on this machine have in common."""

import json
import shutil
from pathlib import Path
from typing import Any

from cluster.paths import CHECKOUT

NAME = "tiny-llama"
JOB_FILE = CHECKOUT / "examples" / f"{NAME}.yaml"
FAULT_AT_STEP = 60  # past two checkpoints, and between two


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def prepare(volume: Path) -> None:
    """Puts the text on the volume, and removes an earlier demo's output, which would be resumed."""
    volume.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(volume / "runs" / NAME, ignore_errors=True)
    shutil.copy(CHECKOUT / "README.md", volume)


def metrics(volume: Path) -> list[dict[str, Any]]:
    path = volume / "runs" / NAME / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def summarize(volume: Path, fault_time: float) -> None:
    lines = metrics(volume)
    resumed = next(line for line in lines if line["attempt"] > 1)
    first, last = lines[0], lines[-1]
    say(
        f"Training again {resumed['time'] - fault_time:.1f} s after the fault, "
        f"from step {resumed['step'] - 1}. "
        f"The loss fell from {first['loss']:.2f} to {last['loss']:.2f} in {last['step']} steps."
    )
    print(f"The model, its checkpoints and metrics.jsonl are in {volume / 'runs' / NAME}")
