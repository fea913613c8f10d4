"""Holds deepscale explain against real runs of accelerate launch with DeepSpeed, on 2 and 4 processes."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

_MODEL = {"model_type": "opt", "vocab_size": 512, "hidden_size": 128, "ffn_dim": 512, "num_hidden_layers": 4}
_MODEL |= {"num_attention_heads": 4, "max_position_embeddings": 64}
_CONFIG = {
    "train_micro_batch_size_per_gpu": "auto",
    "zero_optimization": {"stage": 3, "reduce_bucket_size": 100_000},
    "mixed_precision": "bf16",  # not a key of DeepSpeed
}
_CASES: dict[str, dict[str, Any]] = {
    "offloaded": {
        "mixed_precision": "bf16",
        "deepspeed_config": {"zero_stage": 2, "offload_optimizer_device": "cpu"},
    },
    "config not named": {},
    "config named": {"deepspeed_config": {"deepspeed_config_file": "d.json"}},
}


def _output(folder: Path, *command: str) -> str:
    variables = os.environ | {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def _compare(folder: Path, name: str, processes: int) -> bool:
    launch = {"distributed_type": "DEEPSPEED", "num_processes": processes, "main_process_port": 0}
    (folder / "a.yaml").write_text(json.dumps(launch | _CASES[name]))
    flags = ["--model=model", "--accelerate=a.yaml", "--deepspeed=d.json", "--nodes=1", "--output=json"]
    answer = json.loads(_output(folder, "deepscale", "explain", *flags))
    printed = _output(
        folder,
        "accelerate",
        "launch",
        "--config_file=a.yaml",
        str(Path(__file__).with_name("_accelerated.py")),
    )
    real = json.loads(printed.partition("report ")[2].splitlines()[0])
    weights, optimizer = real.pop("weights"), real.pop("optimizer")
    memory, count = answer["memory"][0], answer["parameters"]
    print(
        f"{name}, {processes} processes: {real}\n  bytes a parameter on a rank, real and predicted: "
        f"weights {weights / count:.2f} and {memory['parameterBytes'] / count:.2f}, "
        f"optimizer {optimizer / count:.2f} and {memory['optimizerBytes'] / count:.2f}, "
        f"with {memory['hostMemoryBytes'] / processes / count:.2f} on the host, gradients included"
    )
    ratios = [weights / memory["parameterBytes"]]
    if not real["offloadOptimizer"]:
        ratios.append(optimizer / memory["optimizerBytes"])
    return answer["effective"].items() >= real.items() and all(abs(ratio - 1) < 0.01 for ratio in ratios)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "model").mkdir()
        (folder / "model/config.json").write_text(json.dumps(_MODEL))
        (folder / "d.json").write_text(json.dumps(_CONFIG))
        agreed = [_compare(folder, name, processes) for name in _CASES for processes in (2, 4)]
    return 0 if all(agreed) else 1
