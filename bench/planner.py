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
those whose batch or MFU does not agree with their label.
"""

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from cluster.paths import CHECKOUT

_JOB = {"apiVersion": "deepscale.io/v1alpha1", "kind": "DeepScaleJob", "metadata": {"name": "job"}}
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
