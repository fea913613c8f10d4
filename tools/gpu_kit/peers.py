"""Usage: python -m gpu_kit.peers PEER TRAINS

Trains with transformers each of TRAINS, a JSON object of jobs' `train`, and prints a line of JSON for each.
Like the trainer, a peer computes in bf16, and keeps the weights, the gradients' sum and the moments in fp32.
"""

import gc
import json
import os
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
import transformers
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from gpu_kit.processes import Json

DEVICE = os.environ["DEEPSCALE_DEVICE"]
# From the inputs and targets of a micro-batch, and whether it is the step's last, to its mean loss.
Loss = Callable[[torch.Tensor, torch.Tensor, bool], torch.Tensor]


class Absent(Exception):
    """The peer does not offer this."""


def eager(model: torch.nn.Module) -> Loss:
    """As transformers' Trainer runs it."""

    def loss(inputs: torch.Tensor, targets: torch.Tensor, _: bool) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16):
            return model(inputs, labels=inputs, shift_labels=targets, use_cache=False).loss

    return loss


def liger(model: torch.nn.Module) -> Loss:
    if DEVICE == "cpu":
        raise Absent("its kernels are for GPUs")
    from liger_kernel.transformers import monkey_patch

    if model.config.model_type not in monkey_patch.MODEL_TYPE_TO_APPLY_LIGER_FN:
        raise Absent("it has no kernels for this family")
    monkey_patch._apply_liger_kernel_to_instance(model)
    return eager(model)


def head_loss(hidden: torch.Tensor, head: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy((hidden.flatten(0, 1) @ head.T).float(), targets.flatten())


def compiled(model: torch.nn.Module) -> Loss:
    """As torchtitan runs it: FSDP2's mixed precision, with each layer and the loss compiled."""
    # A CPU's kernels would take minutes to compile, and are not what is compared.
    backend = "eager" if DEVICE == "cpu" else "inductor"
    fused_loss = torch.compile(head_loss, backend=backend)
    sharding = {
        "mesh": init_device_mesh(DEVICE, (1,)),
        "mp_policy": MixedPrecisionPolicy(torch.bfloat16, torch.float32),
        "reshard_after_forward": False,
    }
    body = model.base_model
    for layer in body.h if hasattr(body, "h") else body.layers:
        layer.compile(backend=backend)
        fully_shard(layer, **sharding)
    model.forward = lambda inputs, targets: fused_loss(
        body(inputs, use_cache=False).last_hidden_state, model.get_output_embeddings().weight, targets
    )
    fully_shard(model, **sharding)

    def loss(inputs: torch.Tensor, targets: torch.Tensor, is_last: bool) -> torch.Tensor:
        model.set_reshard_after_backward(is_last)
        return model(inputs, targets)

    return loss


def measure(prepare: Callable[[torch.nn.Module], Loss], train: Json) -> Json:
    length, batch = train["data"]["sequenceLength"], train["globalBatchSize"]
    tokens = torch.tensor(np.load(train["data"]["path"]), dtype=torch.long, device=DEVICE)
    with torch.device(DEVICE):
        config = transformers.AutoConfig.for_model(**train["model"])
        # Autocast does not reach transformers' grouped product, which would then compute in fp32.
        experts = {"experts_implementation": "eager"} if prepare is eager else {}
        model = transformers.AutoModelForCausalLM.from_config(config, **experts).train()
    loss_of = prepare(model)
    adamw = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
    ends = [time.monotonic()]
    for rows in tokens.unfold(0, length + 1, length).split(batch)[: train["steps"]]:
        parts = rows.split(train["microBatchSize"])
        total = torch.zeros((), device=DEVICE)
        for part in parts:
            loss = loss_of(part[:, :-1].contiguous(), part[:, 1:].contiguous(), part is parts[-1])
            (loss / len(parts)).backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        adamw.step()
        adamw.zero_grad()
        last_loss = total.item() / len(parts)  # which waits for the update too
        ends.append(time.monotonic())
    peak = torch.cuda.max_memory_allocated() if DEVICE == "cuda" else None
    return {"stepEnds": ends, "peakBytes": peak, "loss": last_loss}


def main() -> None:
    transformers.logging.set_verbosity_error()
    backend = "nccl" if DEVICE == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=torch.distributed.HashStore(), rank=0, world_size=1)
    prepare = {each.__name__: each for each in (eager, liger, compiled)}[sys.argv[1]]
    for name, train in json.loads(sys.argv[2]).items():
        try:
            result = measure(prepare, train)
        except Absent as reason:
            result = {"absent": str(reason)}
        except torch.OutOfMemoryError:
            result = {"absent": "it does not fit the memory"}
        except Exception as error:  # the next case may still run
            result = {"fault": f"{type(error).__name__}: {error}"[:300]}
        print(json.dumps(result | {"case": name}), flush=True)
        torch.compiler.reset()
        gc.collect()
        if DEVICE == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
