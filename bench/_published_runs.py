"""Scores the planner on the runs of The Ultra-Scale Playbook. bench/planner.py describes their table.

Memory is predicted by `deepscale plan` as it is. Its constants were fitted on the runs that `_fold` does not
put in fold 0 with no salt, so only those of that fold count.

Speed is judged by cross-validation: tools/planner_fit fits all of its constants afresh, from round guesses,
to some runs, and only what it then predicts for the others counts. The form of the model was chosen with all
runs in view.
"""

import csv
import hashlib
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import mean, median
from typing import Any

from cluster.errors import run as execute
from cluster.paths import CHECKOUT

Run = dict[str, str]

_FITTER = "deepscale-planner-fit"
_GPUS_PER_NODE = 8
_FOLDS = 3
_SALTS = ("", "a", "b", "c", "d")  # each deals the runs to the folds anew
_SHAPE = {
    "num_hidden_layers": "layers",
    "hidden_size": "hidden_size",
    "num_attention_heads": "heads",
    "num_key_value_heads": "kv_heads",
    "intermediate_size": "mlp_size",
    "vocab_size": "vocab_size",
    "max_position_embeddings": "seq_len_tokens",
}


def _fold(run: Run, salt: str) -> int:
    settings = ("model", "nodes", "dp", "tp", "pp", "micro_batch_seqs", "zero_stage")
    digest = hashlib.sha256((salt + ",".join(run[name] for name in settings)).encode())
    return int(digest.hexdigest(), 16) % _FOLDS


def _contest(run: Run) -> tuple[str, str]:
    """That for which a user would choose a layout."""
    return run["model"], run["nodes"]


def _speed(run: Run) -> float:
    return float(run["tokens_per_s_per_gpu"])


def _job(run: Run) -> dict[str, Any]:
    shape = {field: int(run[column]) for field, column in _SHAPE.items()}
    spec = {
        "nodes": int(run["nodes"]),
        "slotsPerNode": _GPUS_PER_NODE,
        "parallelism": {"tensor": int(run["tp"]), "pipeline": int(run["pp"])},
        "train": {
            "model": shape | {"tie_word_embeddings": bool(int(run["tied_embeddings"]))},
            "data": {"path": "tokens.npy", "sequenceLength": int(run["seq_len_tokens"])},
            "steps": 1,
            "microBatchSize": int(run["micro_batch_seqs"]),
            "globalBatchSize": int(run["global_batch_seqs"]),
            "precision": "bf16",
            "zero": {"stage": int(run["zero_stage"])},
        },
    }
    return {
        "apiVersion": "deepscale.io/v1alpha1",
        "kind": "DeepScaleJob",
        "metadata": {"name": "job"},
        "spec": spec,
    }


def _checked(run: Run) -> Run:
    _job(run), _fold(run, "")
    if not (_speed(run) > 0 and float(run["gpu_memory_gib"]) > 0):
        raise ValueError("the speed and the memory must be above 0")
    return run


def _read(file: Path) -> list[Run]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        sys.exit(f"./dev bench planner: cannot read {file}: {error}")
    table = csv.DictReader(lines, restval="")
    try:
        runs = [_checked(run) for run in table]
    except KeyError as error:
        sys.exit(f"./dev bench planner: {file} has no column {error}. bench/planner.py lists the columns")
    except (ValueError, csv.Error) as error:
        sys.exit(f"./dev bench planner: {file}:{table.line_num}: {error}")
    if not runs:
        sys.exit(f"./dev bench planner: {file} has no runs")
    return runs


def _memory_error(run: Run) -> float:
    command = ["deepscale", "plan", "-", "--engine=nanotron", "--hardware=p5.48xlarge", "-o", "json"]
    done = subprocess.run(command, input=json.dumps(_job(run)), capture_output=True, text=True)
    if done.returncode:
        print(f"Counted as 100% off: {done.stderr.strip()}")
        return 1
    return abs(
        float(json.loads(done.stdout)["memoryBytes"]["total"]) / 2**30 / float(run["gpu_memory_gib"]) - 1
    )


def _show_errors(name: str, errors: list[float]) -> None:
    if errors:
        far = mean(error > 0.5 for error in errors)
        print(f"{name:<28}median error {median(errors):6.1%}; {far:.0%} are over 50% off")


def _shares_of_the_best(predicted: Iterable[tuple[Run, float]]) -> list[float]:
    """In each contest, the measured speed of the run that is ranked first; in a tie, of the slower one."""
    contests = defaultdict(list)
    for run, speed in predicted:
        contests[_contest(run)].append((-speed, _speed(run)))
    return [min(each)[1] / max(measured for _, measured in each) for each in contests.values()]


def score(file: Path) -> int:
    runs = _read(file)
    numbers = range(len(runs))
    folds = [
        {i for i in numbers if _fold(runs[i], salt) == fold} for salt in _SALTS for fold in range(_FOLDS)
    ]
    contests = [
        {i for i in numbers if _contest(runs[i]) == each} for each in sorted(set(map(_contest, runs)))
    ]
    left_out = [*folds, *contests, set()]
    execute("cmake", "--build", CHECKOUT / "build", "--target", _FITTER)
    request = {
        "runs": [{"job": _job(run), "speed": _speed(run)} for run in runs],
        "fits": [[i for i in numbers if i not in unseen] for unseen in left_out],
    }
    answer = execute(CHECKOUT / "build/tests/bin" / _FITTER, stdin=json.dumps(request))
    fits = [json.loads(line) for line in answer.splitlines()]
    predictions = [
        [(runs[i], fit["speeds"][i]) for i in unseen] for unseen, fit in zip(left_out, fits, strict=True)
    ]
    by_fold, by_contest = predictions[: len(folds)], predictions[len(folds) : -1]

    _show_errors("memory", [_memory_error(runs[i]) for i in folds[0]])
    errors = [(int(run["tp"]), abs(speed / _speed(run) - 1)) for fold in by_fold for run, speed in fold]
    _show_errors("throughput", [error for _, error in errors])
    _show_errors(
        "throughput, tensor up to 8", [error for tensor, error in errors if tensor <= _GPUS_PER_NODE]
    )
    _show_errors("throughput, tensor above 8", [error for tensor, error in errors if tensor > _GPUS_PER_NODE])
    shares = [mean(_shares_of_the_best(fold)) for fold in by_fold if fold]
    whole = mean(share for contest in by_contest for share in _shares_of_the_best(contest))
    print(f"Its choice of layout has {mean(shares):.3f} of the best speed (0.88)")
    print(f"From one fold to another, that ranges from {min(shares):.2f} to {max(shares):.2f}")
    print(f"For a model and size of which it has seen no run, it has {whole:.3f}")
    print(
        "Fitted to all runs:",
        ", ".join(f"{name} {value:.3g}" for name, value in fits[-1]["constants"].items()),
    )
    return int(mean(shares) < 0.88)
