"""Leaves DeepSpeed to find its rank through MPI, and all-reduces."""

import os

given = {name: os.environ.pop(name) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR")}

import deepspeed  # noqa: E402
import torch  # noqa: E402

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.init_distributed("gloo", distributed_port=int(os.environ["MASTER_PORT"]))
total = torch.tensor(int(os.environ["RANK"]) + 1)
torch.distributed.all_reduce(total)
assert all(os.environ[name] == given[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))
print("discovered; the sum is", total.item())
torch.distributed.destroy_process_group()
