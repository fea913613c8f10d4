"""A rank that notes what it was given, then does as the variable THEN says."""

import json
import os
import signal
import sys
import time
from pathlib import Path

output = Path(os.environ["DEEPSCALE_OUTPUT_DIR"])
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def note(kind, value):
    draft = output / f"draft-{rank}"
    draft.write_text(json.dumps(value))
    draft.rename(output / f"{kind}-{rank}.json")


def await_all(kind):
    while len(list(output.glob(f"{kind}-*.json"))) < ranks:
        time.sleep(0.02)


def save(*_):
    """Rank 0 ends only after the others have, and their launchers have had time to notice."""
    note("stopping", rank)
    await_all("stopping")
    if rank == 0:
        time.sleep(3)
    note("saved", rank)
    sys.exit(143)


signal.signal(signal.SIGTERM, save)
print(f"this is {rank}\n", end="")  # in one write, since torchrun's workers share a pipe
note("started", {"arguments": sys.argv[1:], "pid": os.getpid(), "variables": dict(os.environ)})
await_all("started")
if os.environ.get("THEN") == "fail" and rank == ranks - 1:
    print("last words", file=sys.stderr)
    sys.exit(42)
while os.environ.get("THEN"):
    time.sleep(1)
