"""Counts steps with an all-reduce, until SIGTERM. It saves now and then, and resumes if it is told to."""

import argparse
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--library", choices=["torch", "accelerate", "mpi4py"])
parser.add_argument("--output", type=Path)
parser.add_argument("--text")
parser.add_argument("--resume", type=Path)
arguments = parser.parse_args()

if arguments.library == "mpi4py":
    from mpi4py import MPI

    rank, add_up = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.allreduce
else:
    import torch

    if arguments.library == "accelerate":
        import accelerate

        accelerate.Accelerator()
    else:
        torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()

    def add_up(number):
        total = torch.tensor(number)
        torch.distributed.all_reduce(total)
        return total.item()


def write(name, value):
    draft = arguments.output / f"draft-{rank}"
    draft.write_text(json.dumps(value))
    draft.rename(arguments.output / name)


stop = []
signal.signal(signal.SIGTERM, lambda *_: stop.append(True))
first = step = json.loads((arguments.resume / "state.json").read_text()) if arguments.resume else 0
seen = {
    "rank": rank,
    "host": socket.gethostname(),
    "sum": add_up(rank + 1),
    "text": arguments.text,
    "step": first,
}
write(f"attempt{os.environ['DEEPSCALE_ATTEMPT']}-{rank}.json", seen)

# Every rank must have had its own SIGTERM.
while add_up(int(bool(stop))) < int(os.environ["WORLD_SIZE"]):
    step += 1
    if rank == 0 and step % 4 == 0:
        (arguments.output / f"step-{step}").mkdir(exist_ok=True)
        write(f"step-{step}/state.json", step)
    time.sleep(0.5)

# Open MPI 5 aborts a rank that is still in its all-reduce when another exits without MPI_Finalize.
write(f"stopped-{rank}.json", step)
while len(list(arguments.output.glob("stopped-*"))) < int(os.environ["WORLD_SIZE"]):
    time.sleep(0.1)

# The test lets rank 0 finish long after the others.
while rank == 0 and not (arguments.output / "finish").exists():
    time.sleep(0.1)
write(f"saved-{rank}.json", step)
sys.stdout.flush()
os._exit(143)
