"""A program that dies at step 30 and goes back to step 10. Later runs go on from where it ended."""

import json
import os
import sys
import time
from pathlib import Path

attempt, last = int(os.environ["DEEPSCALE_ATTEMPT"]), int(sys.argv[1])
output = Path(os.environ["DEEPSCALE_OUTPUT_DIR"])
print(f"rank {os.environ['RANK']} has the key {os.environ.get('WANDB_API_KEY', '').strip()}", flush=True)
Path(f"printed-{attempt}-{os.environ['RANK']}").touch()
if os.environ["RANK"] != "0":
    sys.exit()


def append(text: str) -> None:
    with (output / "metrics.jsonl").open("a") as file:
        file.write(text)


def train(first: int, last: int) -> None:
    for step in range(first, last + 1):
        line = {
            "step": step,
            "loss": attempt * 100 + step,
            "epoch": step / 8,
            "time": 2e9 + step,
            "note": "text",
        }
        append(json.dumps(line) + "\n")
        if step % 5 == 0:
            append(json.dumps({"step": step, "validationLoss": float("nan"), "epoch": step / 8}) + "\n")
        if step == 40:
            append(json.dumps({"step": step, "epoch": 99, "time": 2e9 + step}) + "\n")
    Path("checkpoint").write_text(str(last))


if not Path("checkpoint").exists():
    train(1, 30)
    append('not metrics\n{"step": 31, "lo\n')
    Path("checkpoint").write_text("10")
    while not (Path("printed-1-1").exists() and any(output.glob("tensorboard/*tfevents*"))):
        time.sleep(0.01)
    sys.exit(f"gives up with {os.environ.get('WANDB_API_KEY', '').strip()}")
train(int(Path("checkpoint").read_text()) + 1, last)
