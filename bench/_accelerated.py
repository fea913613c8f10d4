"""One step of a small OPT under Accelerate. Prints the settings in effect and the bytes that rank 0 holds."""

import json
from collections.abc import Iterable
from typing import Any

import deepspeed  # type: ignore[import-untyped, unused-ignore]
import torch
from accelerate import Accelerator, PartialState  # type: ignore[import-untyped, unused-ignore]
from transformers import AutoConfig, AutoModelForCausalLM


def bytes_of(tensors: Iterable[Any]) -> int:
    return sum(
        {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in tensors}.values()
    )


def main() -> None:
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # Gloo's all-reduce needs no compiling
    PartialState(cpu=True)  # or, without GPUs, each process would think itself alone
    accelerator = Accelerator()
    # Nor does PyTorch's Adam.
    accelerator.state.deepspeed_plugin.deepspeed_config["zero_force_ds_cpu_optimizer"] = False
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("model"))
    loader = torch.utils.data.DataLoader(torch.randint(256, (8, 16)))
    engine, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), loader)
    tokens = next(iter(loader))
    accelerator.backward(engine(tokens, labels=tokens).loss)

    zero = engine.optimizer
    masters = (
        zero.fp32_partitioned_groups_flat
        if hasattr(zero, "fp32_partitioned_groups_flat")
        else zero.single_partition_of_fp32_groups
    )
    moments = [each for state in zero.optimizer.state.values() for each in state.values()]
    report = {
        "zeroStage": int(engine.zero_optimization_stage()),
        "precision": "bf16" if next(model.parameters()).dtype == torch.bfloat16 else "fp32",
        "offloadOptimizer": engine.zero_use_cpu_optimizer(),
        "weights": bytes_of(getattr(each, "ds_tensor", each) for each in model.parameters()),
        "optimizer": bytes_of([*masters, *moments]),
    }
    accelerator.print("report", json.dumps(report))


if __name__ == "__main__":
    main()
