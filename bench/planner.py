"""The error of `deepscale plan`: against the trainer on this machine, or against runs on H100s.

`./dev bench planner` times a search, and trains small models of every family in random layouts on CPUs. The
memory model was adjusted with these layouts in view, so tests/cli/plan/test_peak_bytes.py has others.

`./dev bench planner --runs FILE` trains nothing. It predicts the runs in FILE, which is a CSV table of those
that Hugging Face's nanotron team measured for The Ultra-Scale Playbook. They are the points of the Playbook's
plot assets/data/benchmarks/benchmarks_interactive.html, and this repository has no copy. Each is a Llama on
nodes of eight H100s, which we take to have trained in bf16. The table needs these columns:

  model                                       the plot's name for it, such as 8B
  layers, hidden_size, heads, kv_heads,       its shape; tied_embeddings is 0 or 1
    mlp_size, vocab_size, tied_embeddings
  nodes, dp, tp, pp, zero_stage               the layout
  seq_len_tokens, micro_batch_seqs,           the batch
    global_batch_seqs
  tokens_per_s_per_gpu, gpu_memory_gib        what was measured

The manual's figures are from 829 of the points. They lack the runs that crashed or ran out of memory, and
those whose batch or MFU does not agree with their label. The planner's constants were fitted on 569 of the
829, and `is_held_out` tells the other 260. Fit no constant on those.
"""

import csv
import hashlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cluster.paths import CHECKOUT

_JOB = {"apiVersion": "deepscale.io/v1alpha1", "kind": "DeepScaleJob", "metadata": {"name": "job"}}
_GPUS_PER_NODE = 8
_RUNS = 40
_SIZES = {"hidden_size": 192, "num_hidden_layers": 4, "num_attention_heads": 4}
_FAMILIES: list[dict[str, Any]] = [
    {"model_type": "llama", "intermediate_size": 512, "num_key_value_heads": 2},
    {"model_type": "llama", "intermediate_size": 512, "tie_word_embeddings": True},
    {"model_type": "gpt2"},
    {"model_type": "gpt_neox", "intermediate_size": 768},
    {"model_type": "opt", "ffn_dim": 768, "max_position_embeddings": 256},
    {"model_type": "mixtral", "intermediate_size": 256, "num_key_value_heads": 2, "num_local_experts": 4},
    {
        "model_type": "deepseek_v2",
        "intermediate_size": 512,
        "moe_intermediate_size": 96,
        "n_routed_experts": 8,
        "num_experts_per_tok": 2,
        "first_k_dense_replace": 1,
        "kv_lora_rank": 64,
        "qk_nope_head_dim": 32,
        "qk_rope_head_dim": 16,
        "v_head_dim": 32,
    },
]


def _random_spec(seed: int) -> dict[str, Any]:
    choose = random.Random(seed).choice
    model = _SIZES | choose(_FAMILIES) | {"vocab_size": choose([256, 1024, 8192])}
    data, tensor, pipeline = choose(
        [(1, 1, 1), (2, 1, 1), (4, 1, 1), (1, 2, 1), (2, 2, 1), (1, 1, 2), (2, 1, 2), (1, 1, 4), (1, 2, 2)]
    )
    has_experts = model["model_type"] in ("mixtral", "deepseek_v2")
    micro_batch = choose([1, 2, 4])
    train = {
        "model": model,
        "data": {"path": str(CHECKOUT / "README.md"), "sequenceLength": choose([16, 64, 256])},
        "steps": 3,
        "microBatchSize": micro_batch,
        "globalBatchSize": micro_batch * data * choose([1, 2, 4]),
        "precision": choose(["fp32", "fp32", "bf16"]),
        "zero": {"stage": choose([0, 1, 2, 3])},
        "recompute": choose([False, False, True]),
    }
    split = {"tensor": tensor, "pipeline": pipeline, "expert": choose([1, data]) if has_experts else 1}
    return {"nodes": 1, "slotsPerNode": data * tensor * pipeline, "parallelism": split, "train": train}


def _deepscale(*arguments: str, folder: Path = CHECKOUT) -> str:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "DEEPSCALE_DEVICE": "cpu"}
    command = ["deepscale", *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout


def _errors(spec: dict[str, Any]) -> tuple[float, float]:
    """Of the predicted memory, and of the predicted speed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(_JOB | {"spec": spec}))
        plan = json.loads(_deepscale("plan", "job.json", "--hardware=local", "-o", "json", folder=folder))
        _deepscale("run", "job.json", folder=folder)
        last = json.loads((folder / "runs/job/metrics.jsonl").read_text().splitlines()[-1])
    return (
        plan["memoryBytes"]["total"] / last["peakBytes"] - 1,
        plan["tokensPerSecond"] / last["tokensPerSecond"] - 1,
    )


def _search_seconds() -> float:
    settings = ["nodes=2048", "train.model=405B", "train.globalBatchSize=16384", "train.zero=null"]
    began = time.monotonic()
    _deepscale("plan", "examples/llama-70b.yaml", "--search", *(f"--set=spec.{each}" for each in settings))
    return time.monotonic() - began


@dataclass(frozen=True)
class _Prediction:
    """Of one published run. If the planner refuses the run, it predicts 0 and so is 100% off."""

    contest: tuple[str, str]  # the model and the nodes, for which a user would choose a layout
    is_held_out: bool
    tensor: int
    speed: float
    measured_speed: float
    speed_error: float
    memory_error: float


def is_held_out(run: dict[str, str]) -> bool:
    settings = ("model", "nodes", "dp", "tp", "pp", "micro_batch_seqs", "zero_stage")
    digest = hashlib.sha256(",".join(run[name] for name in settings).encode())
    return int(digest.hexdigest(), 16) % 3 == 0


def _published_spec(run: dict[str, str]) -> dict[str, Any]:
    columns = {
        "num_hidden_layers": "layers",
        "hidden_size": "hidden_size",
        "num_attention_heads": "heads",
        "num_key_value_heads": "kv_heads",
        "intermediate_size": "mlp_size",
        "vocab_size": "vocab_size",
        "max_position_embeddings": "seq_len_tokens",
    }
    shape = {field: int(run[column]) for field, column in columns.items()}
    return {
        "nodes": int(run["nodes"]),
        "slotsPerNode": _GPUS_PER_NODE,
        "parallelism": {"tensor": int(run["tp"]), "pipeline": int(run["pp"])},
        "train": {
            "model": shape | {"tie_word_embeddings": bool(int(run["tied_embeddings"]))},
            "data": {"sequenceLength": int(run["seq_len_tokens"])},
            "steps": 1,
            "microBatchSize": int(run["micro_batch_seqs"]),
            "globalBatchSize": int(run["global_batch_seqs"]),
            "precision": "bf16",
            "zero": {"stage": int(run["zero_stage"])},
        },
    }


def _predict(run: dict[str, str]) -> _Prediction:
    measured_speed, measured_gib = float(run["tokens_per_s_per_gpu"]), float(run["gpu_memory_gib"])
    if not (measured_speed > 0 and measured_gib > 0):
        raise ValueError("the speed and the memory must be above 0")
    command = ["deepscale", "plan", "-", "--engine=nanotron", "--hardware=p5.48xlarge", "-o", "json"]
    job = json.dumps(_JOB | {"spec": _published_spec(run)})
    done = subprocess.run(command, input=job, capture_output=True, text=True)
    if done.returncode:
        print(f"Counted as 100% off: {done.stderr.strip()}")
        speed = gib = 0.0
    else:
        plan = json.loads(done.stdout)
        speed, gib = plan["tokensPerSecondPerGpu"], plan["memoryBytes"]["total"] / 2**30
    return _Prediction(
        contest=(run["model"], run["nodes"]),
        is_held_out=is_held_out(run),
        tensor=int(run["tp"]),
        speed=speed,
        measured_speed=measured_speed,
        speed_error=abs(speed / measured_speed - 1),
        memory_error=abs(gib / measured_gib - 1),
    )


def _predict_all(file: Path) -> list[_Prediction]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        sys.exit(f"./dev bench planner: cannot read {file}: {error}")
    table = csv.DictReader(lines, restval="")
    try:
        predictions = [_predict(run) for run in table]
    except KeyError as error:
        sys.exit(f"./dev bench planner: {file} has no column {error}. bench/planner.py lists the columns")
    except (ValueError, csv.Error) as error:
        sys.exit(f"./dev bench planner: {file}:{table.line_num}: {error}")
    if not predictions:
        sys.exit(f"./dev bench planner: {file} has no runs")
    return predictions


def _share_of_the_best(runs: list[_Prediction]) -> float:
    """The measured speed of the run that is predicted to be the fastest; in a tie, of the slower one."""
    chosen = min(runs, key=lambda run: (-run.speed, run.measured_speed))
    return chosen.measured_speed / max(run.measured_speed for run in runs)


def _report(title: str, runs: list[_Prediction]) -> None:
    print(f"{title}: {len(runs)} runs")
    if not runs:
        return
    errors = {
        "memory": [run.memory_error for run in runs],
        "throughput": [run.speed_error for run in runs],
        "throughput, tensor up to 8": [run.speed_error for run in runs if run.tensor <= _GPUS_PER_NODE],
        "throughput, tensor above 8": [run.speed_error for run in runs if run.tensor > _GPUS_PER_NODE],
    }
    for name, values in errors.items():
        if values:
            far = sum(value > 0.5 for value in values)
            median = statistics.median(values)
            print(f"  {name:<28}median error {median:6.1%}; {far} of {len(values)} are over 50% off")
    contests = defaultdict(list)
    for run in runs:
        contests[run.contest].append(run)
    share = statistics.mean(map(_share_of_the_best, contests.values()))
    print(f"  its choice of layout has {share:.2f} of the best speed, over {len(contests)} models and sizes")


def score_published_runs(file: Path) -> int:
    predictions = _predict_all(file)
    _report("Held out of the fit", [run for run in predictions if run.is_held_out])
    _report("Open to the fit", [run for run in predictions if not run.is_held_out])
    return 0


def main() -> int:
    seconds = _search_seconds()
    print(f"--search for 405B on 16,384 GPUs: {seconds:.3f} s (target 1)")
    memory, speed = [], []
    for seed in range(_RUNS):
        spec = _random_spec(seed)
        memory_error, speed_error = _errors(spec)
        memory.append(abs(memory_error))
        if spec["train"]["precision"] == "fp32":  # many CPUs only emulate bf16
            speed.append(1 + speed_error)
        if abs(memory_error) > 0.1:
            print(f"memory {memory_error:+.1%} for {json.dumps(spec)}")
    print(f"peakBytes: median error {statistics.median(memory):.1%}, worst {max(memory):.1%} (target 10%)")
    print(f"predicted over measured speed in fp32: median {statistics.median(speed):.2f}")
    return int(seconds > 1 or max(memory) > 0.1)
