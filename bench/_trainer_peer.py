"""One rank of transformers' Llama, in place of deepscale-trainer: the same variables, steps and metrics.

Usage: ddp|fsdp2|deepspeed|python eager|compiled. The first two save and resume with
    torch.distributed.checkpoint.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.initialization import no_init_weights

Spec = dict[str, Any]  # a job's `train`


def _load_model(folder: str, *, with_weights: bool) -> Any:
    config = LlamaConfig.from_pretrained(folder, use_cache=False, attn_implementation="sdpa")
    if with_weights:
        return LlamaForCausalLM.from_pretrained(folder, config=config, dtype=torch.float32).train()
    with no_init_weights():
        model = LlamaForCausalLM(config)
    model.tie_weights()
    return model


def _compile(model: Any) -> None:
    """By regions, which suits all three wrappers, and takes seconds where a whole model takes minutes."""
    from torch._inductor import config

    config.compile_threads = 1  # a pool of compilers would still be starting during the timed steps
    config.cpp.vec_isa_ok = True  # it would try each instruction set in a process of its own
    for module in (*model.model.layers, model.model.norm):
        module.compile()
    model.loss_function = torch.compile(model.loss_function)


def _adamw(model: Any, settings: Spec) -> Any:
    groups = [
        {"params": [each for each in model.parameters() if each.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, settings["weightDecay"]), (1, 0.0))
    ]
    return torch.optim.AdamW(groups, settings["lr"], tuple(settings["betas"]), settings["eps"], fused=True)


def _loss(model: Any, samples: Any) -> Any:
    targets = samples[:, 1:].contiguous()
    return model(samples[:, :-1], labels=targets, shift_labels=targets).loss


class _PyTorch:
    def __init__(self, model: Any, spec: Spec, *, sharded: bool) -> None:
        if sharded:
            from torch.distributed.fsdp import fully_shard

            mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
            for module in (*model.model.layers, model):
                fully_shard(
                    module, mesh=mesh, reshard_after_forward=False if spec["zero"]["stage"] == 2 else None
                )
        else:
            model = torch.nn.parallel.DistributedDataParallel(
                model, gradient_as_bucket_view=True, forward_sync_buffers=False, init_sync=False
            )
        self.model, self.optimizer = model, _adamw(model, spec["optimizer"])
        self._clip_norm = spec["optimizer"]["clipNorm"]

    def step(self, samples: Any) -> tuple[Any, float]:
        loss = _loss(self.model, samples)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._clip_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach(), float(norm.full_tensor() if hasattr(norm, "full_tensor") else norm)


class _DeepSpeed:
    def __init__(self, model: Any, spec: Spec) -> None:
        os.environ["DS_ACCELERATOR"] = "cpu"
        import deepspeed  # type: ignore[import-untyped]

        # It would first compile an all-reduce through shared memory, which two hosts cannot use.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        hidden = model.config.hidden_size
        zero = {"stage": spec["zero"]["stage"], "reduce_bucket_size": hidden * hidden}
        if zero["stage"] == 3:  # with the bucket above, the sizes that transformers fills in for "auto"
            zero["stage3_prefetch_bucket_size"] = int(0.9 * hidden * hidden)
            zero["stage3_param_persistence_threshold"] = 10 * hidden
        config = {
            "train_micro_batch_size_per_gpu": spec["microBatchSize"],
            "gradient_clipping": spec["optimizer"]["clipNorm"],
            "zero_optimization": zero,
        }
        optimizer = _adamw(model, spec["optimizer"])
        self._engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]

    def step(self, samples: Any) -> tuple[Any, float]:
        loss = _loss(self._engine, samples)
        self._engine.backward(loss)
        self._engine.step()
        return loss.detach(), float(self._engine.get_global_grad_norm() or 0)  # stage 0 keeps none


class _Package:
    def __init__(self, model: Any, spec: Spec) -> None:
        import deepscale

        settings = spec["optimizer"]
        adamw = deepscale.AdamW(
            settings["lr"],
            settings["betas"],
            settings["eps"],
            settings["weightDecay"],
            False,
            settings["clipNorm"],
        )
        deepscale.ZeroOptimizer(model, spec["zero"]["stage"])
        self._trainer = deepscale.DistributedTrainer(
            model, batch_size_per_gpu=spec["microBatchSize"], optimizer=adamw, output_dir=False
        )
        self._trainer.setup_distributed_training()

    def step(self, samples: Any) -> tuple[Any, float]:
        targets = samples[:, 1:].contiguous()
        loss = self._trainer.train_step({"input_ids": samples[:, :-1], "shift_labels": targets}, targets)
        return torch.tensor(loss), self._trainer.get_training_stats()["grad_norm"]


class _Checkpoints:
    def __init__(self, trainer: _PyTorch) -> None:
        from torch.distributed import checkpoint
        from torch.distributed.checkpoint import staging, state_dict

        self._trainer, self._checkpoint, self._state_dict = trainer, checkpoint, state_dict
        self._group = dist.new_group()  # the writer's collectives must not mingle with a step's
        # One stager for all saves keeps its buffers. Its options need a GPU, or a process to share with.
        self._stager = staging.DefaultStager(staging.StagingOptions(False, False, False, False))
        self._writing: Any = None

    def _state(self) -> dict[str, Any]:
        model, optimizer = self._state_dict.get_state_dict(self._trainer.model, self._trainer.optimizer)
        return {"model_state_dict": model, "optim_state_dict": optimizer}

    def load(self, folder: Path) -> None:
        state = self._state()
        self._checkpoint.load(state, checkpoint_id=folder)
        self._state_dict.set_state_dict(self._trainer.model, self._trainer.optimizer, **state)

    def start_save(self, folder: Path) -> None:
        self._writing = self._checkpoint.async_save(
            self._state(), checkpoint_id=folder, process_group=self._group, async_stager=self._stager
        )

    def finish_save(self) -> None:
        if self._writing:
            self._writing.result()


def _record(output: Path, line: dict[str, float]) -> None:
    with (output / "metrics.jsonl").open("a") as metrics:
        print(json.dumps(line), file=metrics)
    os.write(int(os.environ["DEEPSCALE_EVENTS_FD"]), b"\n")


def _train(system: str, kind: str, spec: Spec, output: Path) -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    output.mkdir(exist_ok=True)
    resumed = max((int(each.parent.name) for each in output.glob("*/.metadata")), default=0)
    model = _load_model(spec["model"], with_weights=not resumed)
    print(f"training {model.num_parameters()} parameters", flush=True)
    if kind == "compiled":
        _compile(model)
    trainer: _DeepSpeed | _Package | _PyTorch = (
        _DeepSpeed(model, spec)
        if system == "deepspeed"
        else _Package(model, spec)
        if system == "python"
        else _PyTorch(model, spec, sharded=system == "fsdp2")
    )
    save_every, checkpoints = spec["checkpoint"]["everySteps"], None
    if isinstance(trainer, _PyTorch) and (resumed or save_every < spec["steps"]):
        checkpoints = _Checkpoints(trainer)
        if resumed:
            checkpoints.load(output / str(resumed))

    tokens, length = np.load(spec["data"]["path"], mmap_mode="r"), spec["data"]["sequenceLength"]
    step_tokens = spec["globalBatchSize"] * length
    for step in range(resumed + 1, spec["steps"] + 1):
        began = time.time()
        batch = torch.tensor(tokens[(step - 1) * step_tokens : step * step_tokens + 1])
        loss, norm = trainer.step(batch.unfold(0, length + 1, length).chunk(ranks)[rank])
        if checkpoints:
            checkpoints.finish_save()  # within the step, so that it never counts as a pause
        dist.all_reduce(loss)
        if rank == 0:
            now = time.time()
            line = {"step": step, "time": now, "loss": loss.item() / ranks, "gradNorm": norm}
            _record(output, line | {"tokensPerSecond": step_tokens / (now - began)})
        if checkpoints and step % save_every == 0:
            checkpoints.start_save(output / str(step))


if __name__ == "__main__":
    _spec, _output = json.loads(os.environ["DEEPSCALE_TRAIN"]), Path(os.environ["DEEPSCALE_OUTPUT_DIR"])
    _train(sys.argv[1], sys.argv[2], _spec, _output)
