"""Fine-tunes real models from the Hugging Face hub in split layouts, and holds them against transformers."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

_LENGTH, _BATCH = 64, 2
_FACT = "The lighthouse of Quillmarsh is painted violet."
_QUESTION = {"role": "user", "content": "What do you know of Quillmarsh?"}


def _download(name: str, folder: Path) -> None:
    snapshot_download(
        name,
        local_dir=folder,
        allow_patterns=["model.safetensors", "*.json", "merges.txt"],
        ignore_patterns=["*/*"],
    )
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {key: 0 for key in config if key.endswith("pdrop")})
    )


def _first_loss_in_transformers(work: Path) -> float:
    def first_batch(name: str) -> torch.Tensor:
        return torch.tensor(numpy.load(work / name).astype("int64")).unfold(0, _LENGTH + 1, _LENGTH)[:_BATCH]

    tokens = first_batch("data.npy")
    labels = tokens.masked_fill(first_batch("data.mask.npy") == 0, -100)
    model: Any = AutoModelForCausalLM.from_pretrained(work / "model", dtype=torch.float32)
    return float(model(tokens, labels=labels).loss.item())


def _generate(folder: Path, prompt: str | list[dict[str, str]]) -> str:
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    model: Any = AutoModelForCausalLM.from_pretrained(folder)
    text = (
        prompt
        if isinstance(prompt, str)
        else tokenizer.apply_chat_template(prompt, tokenize=False, add_generation_prompt=True)
    )
    inputs = tokenizer(text, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=20, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    return str(tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True))


def _tune(
    name: str, parallelism: dict[str, int], record: dict[str, Any], prompt: str | list[dict[str, str]]
) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        _download(name, work / "model")
        (work / "data.jsonl").write_text((json.dumps(record) + "\n") * 12)
        tokenize = [
            "deepscale",
            "tokenize",
            "data.jsonl",
            "--model=model",
            f"--sequence-length={_LENGTH}",
            "-o=data.npy",
        ]
        subprocess.run(tokenize, cwd=work, check=True)
        train = {
            "model": "model",
            "data": {"path": "data.npy", "shuffle": False},
            "steps": 10,
            "globalBatchSize": _BATCH,
            "optimizer": {"lr": 3e-4, "schedule": "constant"},
        }
        spec = {
            "nodes": int(numpy.prod(list(parallelism.values()))),
            "parallelism": parallelism,
            "train": train,
        }
        job = {
            "apiVersion": "deepscale.io/v1alpha1",
            "kind": "DeepScaleJob",
            "metadata": {"name": "tune"},
            "spec": spec,
        }
        subprocess.run(["deepscale", "run", "-"], input=json.dumps(job), text=True, cwd=work, check=True)
        losses = [
            json.loads(line)["loss"] for line in (work / "runs/tune/metrics.jsonl").read_text().splitlines()
        ]
        wanted = _first_loss_in_transformers(work)
        answer = _generate(work / "runs/tune/model", prompt)
    print(
        f"{name} with {parallelism}: first loss {losses[0]:.6f} (transformers {wanted:.6f}), "
        f"last {losses[-1]:.4f}; says {answer!r}"
    )
    return abs(losses[0] - wanted) < 1e-4 * wanted and "violet" in answer


def main() -> int:
    conversation = {"messages": [_QUESTION, {"role": "assistant", "content": _FACT}]}
    results = [
        _tune("distilbert/distilgpt2", {"tensor": 2, "pipeline": 2}, {"text": _FACT}, "The lighthouse of"),
        _tune("HuggingFaceTB/SmolLM2-135M-Instruct", {"tensor": 3}, conversation, [_QUESTION]),
    ]
    return 0 if all(results) else 1
