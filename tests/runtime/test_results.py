"""Which checkpoint a job exports, and in which type."""

import json
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.models import MODELS, VOCABULARY, random_model


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_the_best_checkpoint_outlives_later_ones_and_is_exported(workspace):
    """The validation has the same few tokens in another order, so its loss falls and then rises."""
    np.save(workspace.folder / "tokens.npy", np.arange(999) % 5)
    np.save(workspace.folder / "held.npy", np.random.default_rng(0).integers(5, size=999))
    data = {"path": "tokens.npy", "validationPath": "held.npy", "validateEverySteps": 3}
    checkpoint = {"everySteps": 10, "keep": 1, "keepBest": True}
    train = {"data": data, "optimizer": {"lr": 0.01}, "checkpoint": checkpoint}
    workspace.run(nodes=2, train=train | {"steps": 30})
    printed = workspace.run(train=train | {"steps": 40})
    validated = [line for line in workspace.metrics() if "validationLoss" in line]
    best = min(validated, key=lambda line: line["validationLoss"])["step"]
    assert 3 < best < 30 and f"step {best} has the lowest validation loss" in printed
    assert workspace.checkpoints() == [best, 40]
    workspace.run("short", nodes=2, train=train | {"steps": best})
    subprocess.run(["deepscale", "export", "runs/job", "again"], cwd=workspace.folder, check=True)
    for folder in (workspace.output() / "model", workspace.folder / "again"):
        torch.testing.assert_close(
            weights(folder), weights(workspace.output("short") / "model"), atol=0, rtol=0
        )

    workspace.run(train=train | {"steps": 42, "checkpoint": checkpoint | {"keepBest": False}})
    assert workspace.checkpoints() == [best, 42]
    assert b"wrote step 42" in subprocess.check_output(
        ["deepscale", "export", "runs/job", "last"], cwd=workspace.folder
    )

    late = train | {"steps": 12, "checkpoint": {"everySteps": 3, "keep": 4}}
    workspace.run("late", train=late)
    lowest = min(
        (line for line in workspace.metrics("late") if "validationLoss" in line),
        key=lambda line: line["validationLoss"],
    )
    assert f"step {lowest['step']} has the lowest" in workspace.run(
        "late", train=late | {"checkpoint": {"keep": 4, "keepBest": True}}
    )


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16])
def test_a_model_leaves_in_the_type_that_it_came_in(workspace, stored):
    random_model(MODELS["llama3"]).to(stored).save_pretrained(workspace.folder / "start")
    np.save(workspace.folder / "tokens.npy", np.arange(99) % VOCABULARY)
    train = {"model": "start", "data": {"path": "tokens.npy"}, "steps": 1}
    model = workspace.output() / "model"
    workspace.run(train=train)
    rounded = weights(model)
    assert f"torch.{json.loads((model / 'config.json').read_text())['dtype']}" == str(stored)
    workspace.run(train=train | {"exportDtype": "fp32"})
    exact = weights(model)
    torch.testing.assert_close(
        rounded, {name: each.to(stored) for name, each in exact.items()}, atol=0, rtol=0
    )
    subprocess.run(
        ["deepscale", "export", "runs/job", "wide", "--dtype=fp32"], cwd=workspace.folder, check=True
    )
    torch.testing.assert_close(weights(workspace.folder / "wide"), exact, atol=0, rtol=0)
    assert {each.dtype for each in exact.values()} == {torch.float32}
