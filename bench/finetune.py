"""LoRA on SmolLM2-135M-Instruct beside TRL with PEFT, and then the benchmark of tokenizing.

All train for one epoch in fp32 on the same records, which are passages of the manual, with about as many
tokens in a step. The speed counts the records' own tokens, and no padding, over the time of all steps. The
memory is the largest resident size of any process. One function in transformers scores every adapter.
TRL gets the allocator that PyTorch advises on CPUs.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from . import _peers, _tcmalloc, tokenizing

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TRAINED, _HELD_OUT = 96, 24  # records
_LENGTH, _SAMPLES_IN_A_STEP, _RANK, _RATE = 512, 2, 16, 5e-4
_PEERS: dict[str, dict[str, Any]] = {
    "TRL as it comes": {},
    "TRL, packed and without recompute": {
        "packing": True,
        "gradient_checkpointing": False,
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": _SAMPLES_IN_A_STEP,
    },
}


@dataclass
class Result:
    seconds: float
    steps: int
    resident_bytes: int
    adapter: Path


def _records(tokenizer: Any) -> list[dict[str, str]]:
    """With the template already applied, so that both tools have just the same tokens and targets."""
    records = []
    for page in sorted((Path(__file__).parents[1] / "docs").glob("*.md")):
        for passage in page.read_text().split("\n\n"):
            words = passage.split()
            if not re.match(r"[A-Z]", passage) or not 15 <= len(words) <= 150:
                continue
            question = f"Give the passage on {page.stem} that begins: {' '.join(words[:6])}"
            prompt = tokenizer.apply_chat_template(
                [{"role": "user", "content": question}], tokenize=False, add_generation_prompt=True
            )
            records.append({"prompt": prompt, "completion": " ".join(words)})
    return random.Random(0).sample(records, _TRAINED + _HELD_OUT)


def _tokens(tokenizer: Any, record: dict[str, str]) -> list[int]:
    return list(tokenizer.encode(record["prompt"] + record["completion"] + tokenizer.eos_token))


def _validation_loss(model: Any, tokenizer: Any, records: list[dict[str, str]]) -> float:
    total, count = 0.0, 0
    for record in records:
        tokens, first = torch.tensor(_tokens(tokenizer, record)), len(tokenizer.encode(record["prompt"]))
        with torch.no_grad():
            logits = model(tokens[None, :-1], logits_to_keep=len(tokens) - first).logits[0]
        total += torch.nn.functional.cross_entropy(logits, tokens[first:], reduction="sum").item()
        count += len(logits)
    return total / count


def _resident_bytes(command: list[str], work: Path, variables: dict[str, str] | None = None) -> int:
    """A small process starts it, since a child of this one would count this one's memory as its own."""
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=2); "
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    return 1024 * int(
        subprocess.check_output([sys.executable, "-c", measure, *command], cwd=work, env=variables)
    )


def _train_ours(work: Path) -> Result:
    train = {
        "model": "model",
        "data": {"path": "train.jsonl", "sequenceLength": _LENGTH},
        "lora": {"rank": _RANK},
        "epochs": 1,
        "globalBatchSize": _SAMPLES_IN_A_STEP,
        "optimizer": {"lr": _RATE, "schedule": "linear", "betas": [0.9, 0.999], "weightDecay": 0},
    }
    job = {"apiVersion": "deepscale.io/v1alpha1", "kind": "DeepScaleJob", "metadata": {"name": "ours"}}
    (work / "job.yaml").write_text(json.dumps(job | {"spec": {"nodes": 1, "train": train}}))
    resident = _resident_bytes(["deepscale", "run", "job.yaml"], work)
    lines = [json.loads(line) for line in (work / "runs/ours/metrics.jsonl").read_text().splitlines()]
    plan = subprocess.check_output(
        ["deepscale", "plan", "job.yaml", "--hardware=local", "--output=json"], cwd=work
    )
    predicted, measured = json.loads(plan)["memoryBytes"]["total"], lines[-1]["peakBytes"]
    print(f"deepscale plan predicts {predicted >> 20} MiB of tensors, and they took {measured >> 20} MiB")
    seconds = sum(_SAMPLES_IN_A_STEP * _LENGTH / line["tokensPerSecond"] for line in lines)
    return Result(seconds, len(lines), resident, work / "runs/ours/adapter")


def _train_peer(work: Path, name: str, settings: dict[str, Any]) -> Result:
    settings = settings | {"output_dir": name, "learning_rate": _RATE, "max_length": _LENGTH}
    script = str(Path(__file__).with_name("_trl_peer.py"))
    variables = _peers.environment() | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(work / "cache")}
    variables["LD_PRELOAD"] = str(_tcmalloc.library())
    resident = _resident_bytes([sys.executable, script, str(_RANK), json.dumps(settings)], work, variables)
    seconds = json.loads((work / name / "seconds.json").read_text())
    return Result(sum(seconds), len(seconds), resident, work / name)


def compare_training() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        files = ["model.safetensors", "*.json"]
        snapshot_download(_MODEL, local_dir=work / "model", allow_patterns=files, ignore_patterns=["*/*"])
        tokenizer: Any = AutoTokenizer.from_pretrained(work / "model")
        records = _records(tokenizer)
        trained, held_out = records[:_TRAINED], records[_TRAINED:]
        (work / "train.jsonl").write_text("".join(json.dumps(record) + "\n" for record in trained))
        tokens = sum(len(_tokens(tokenizer, record)) for record in trained)

        results = {"DeepScale": _train_ours(work)}
        alike = {"per_device_train_batch_size": round(_TRAINED / results["DeepScale"].steps)}
        results |= {name: _train_peer(work, name, alike | settings) for name, settings in _PEERS.items()}

        def base() -> Any:
            return AutoModelForCausalLM.from_pretrained(work / "model", dtype=torch.float32)

        print(f"\n{_TRAINED} records with {tokens} tokens, on {len(os.sched_getaffinity(0))} cores")
        print(f"The validation loss begins at {_validation_loss(base(), tokenizer, held_out):.3f}")
        print(f"{'':36}{'steps':>6}{'tokens/s':>10}{'MiB':>7}{'validation loss':>17}")
        for name, result in results.items():
            loss = _validation_loss(PeftModel.from_pretrained(base(), result.adapter), tokenizer, held_out)
            speed, size = tokens / result.seconds, result.resident_bytes >> 20
            print(f"{name:36}{result.steps:>6}{speed:>10.0f}{size:>7}{loss:>17.3f}", flush=True)


def main() -> int:
    compare_training()
    return tokenizing.main()
