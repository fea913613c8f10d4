"""What becomes of a checkpoint that is found in the output folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.training import snapshot

STORED = Path(__file__).parent / "checkpoint-v1"


def weights(workspace, name):
    return (workspace.output(name) / "model/model.safetensors").read_bytes()


@pytest.mark.parametrize(("nodes", "threads"), [(3, 1), (1, 2)])
def test_the_same_ranks_go_on_bit_for_bit(workspace, nodes, threads):
    data = {"sequenceLength": 200}  # the run stops inside its second shuffled epoch
    workspace.run("whole", nodes=nodes, threads=threads, train={"steps": 9, "data": data})
    for steps in (5, 9, 9):
        workspace.run(nodes=nodes, threads=threads, train={"steps": steps, "data": data})
    assert len(workspace.metrics()) == 9
    assert workspace.losses() == workspace.losses("whole")
    assert weights(workspace, "job") == weights(workspace, "whole")
    assert workspace.checkpoints() == [6, 8, 9]


def test_other_ranks_go_on_within_rounding(workspace):
    workspace.run("whole", train={"steps": 9})
    for nodes, micro_batch, steps in [(3, 1, 3), (2, 6, 6), (1, 4, 9)]:
        workspace.run(nodes=nodes, train={"steps": steps, "microBatchSize": micro_batch})
    assert workspace.losses() == pytest.approx(workspace.losses("whole"), rel=1e-5)


def test_a_checkpoint_of_format_1_resumes(workspace):
    shutil.copytree(STORED, workspace.output() / "checkpoints/step-2")
    model = json.loads((STORED / "manifest.json").read_text())["config"]
    workspace.run("whole", train={"model": model, "steps": 4})
    workspace.run(train={"model": model, "steps": 4})
    assert workspace.losses() == pytest.approx(workspace.losses("whole")[2:], rel=1e-5)


def test_another_run_is_refused_by_name_and_changes_nothing(workspace):
    workspace.run()
    before = snapshot(workspace.output())
    (workspace.folder / "other.txt").write_text("other words " * 99)
    for train, message in [
        ({"seed": 1}, "train.seed was 0 and is now 1"),
        ({"data": {"path": "other.txt"}}, "train.data.path holds other tokens"),
        ({"model": {"hidden_size": 16}, "resume": "force"}, "another model: train.model.head_dim"),
        ({"steps": 4}, "is already past train.steps"),
    ]:
        assert message in workspace.run(code=1, nodes=2, train=train)
        assert snapshot(workspace.output()) == before

    workspace.run(train={"steps": 8, "optimizer": {"lr": 0.001}, "resume": "force"})
    assert [line["lr"] for line in workspace.metrics()] == [0.003] * 6 + [0.001] * 2


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_damaged_checkpoints_are_set_aside_for_the_last_good_one(workspace):
    workspace.run(nodes=2)
    checkpoints = workspace.output() / "checkpoints"
    flip_last_byte(checkpoints / "step-6/shard-00001.safetensors")
    (checkpoints / "step-4/manifest.json").unlink()
    printed = workspace.run(nodes=2)
    assert "checkpoint 6 is damaged" in printed and "checkpoint 4 is damaged" in printed
    assert len(list(checkpoints.glob("damaged-step-*"))) == 2
    assert [line["step"] for line in workspace.metrics()[6:]] == [3, 4, 5, 6]
    workspace.assert_undisturbed(nodes=2)


def test_a_run_whose_checkpoints_are_all_damaged_never_starts_from_nothing(workspace):
    workspace.run()
    for shard in workspace.output().glob("checkpoints/*/*.safetensors"):
        flip_last_byte(shard)
    for _ in range(2):
        assert "every checkpoint is damaged" in workspace.run(code=1)
    assert workspace.checkpoints() == [2, 4, 6] and len(workspace.metrics()) == 6


def test_a_diverged_state_is_never_saved(workspace):
    printed = workspace.run(
        code=1, nodes=2, train={"steps": 50, "optimizer": {"lr": 1e30}, "checkpoint": {"everySteps": 1}}
    )
    assert "training diverged" in printed and "attempt 2" not in printed
    assert workspace.checkpoints() == [1]
    assert np.isfinite(workspace.losses()).all()
