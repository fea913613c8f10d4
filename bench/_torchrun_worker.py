"""The peer's script: plain PyTorch DDP on a model of the demo's size. Usage: OUTPUT_FOLDER TEXT_FILE"""

import datetime
import itertools
import json
import os
import sys
import time
from pathlib import Path


def _train(output: Path, text: Path) -> None:
    rank = int(os.environ["RANK"])
    with (output / "starts.jsonl").open("a") as starts:
        print(json.dumps({"time": time.time()}), file=starts)
    import torch  # only now, so that its time counts as the restart's

    # Short, so that the survivors are back at the rendezvous long before Kubernetes replaces a node.
    torch.distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=20))
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(96, 4, 256, dropout=0, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(256, 96), torch.nn.TransformerEncoder(layer, 3), torch.nn.Linear(96, 256)
    )
    optimizer = torch.optim.AdamW(model.parameters(), 0.003)
    checkpoint, first = output / "checkpoint.pt", 1
    if checkpoint.exists():
        weights, moments, first = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    tokens = torch.tensor(list(text.read_bytes()))
    began = time.time()
    for step in itertools.count(first):
        batch = tokens[torch.randint(len(tokens) - 65, (4, 1)) + torch.arange(65)]
        torch.nn.functional.cross_entropy(parallel(batch[:, :-1]).transpose(1, 2), batch[:, 1:]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if rank == 0:
            with (output / "metrics.jsonl").open("a") as metrics:
                print(json.dumps({"step": step, "time": time.time(), "began": began}), file=metrics)
        if rank == 0 and step % 25 == 0:
            torch.save((model.state_dict(), optimizer.state_dict(), step + 1), output / "next.pt")
            (output / "next.pt").replace(checkpoint)


if __name__ == "__main__":
    _train(Path(sys.argv[1]), Path(sys.argv[2]))
