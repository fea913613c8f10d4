"""What becomes of a checkpoint that is found in the output folder."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.training import TEXT, job, layout, merged, run_job, snapshot

from bench.saves import kill_while_saving

STORED = Path(__file__).parent / "checkpoint-v1"
STOPPED = Path(__file__).parent / "stopped-run"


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


def test_any_layout_goes_on_from_any_other_within_rounding(workspace):
    model = {
        "model_type": "mixtral",
        "num_local_experts": 4,
        "intermediate_size": 7,
        "tie_word_embeddings": True,
    }
    optimizer = {"schedule": "constant", "lr": 0.1, "eps": 0.1}
    workspace.run("whole", train={"steps": 10, "model": model, "optimizer": optimizer})
    layouts = [
        {"replicas": 3, "zero": 1},
        {"replicas": 2, "tensor": 2, "expert": 2, "zero": 3},
        {"tensor": 2, "pipeline": 2, "context": 2, "microBatchSize": 4},
        {"replicas": 2, "pipeline": 2, "zero": 2, "offload": True},
        {},
    ]
    for index, fields in enumerate(layouts, 1):
        workspace.run(**layout(**fields, steps=2 * index, model=model, optimizer=optimizer))
    assert workspace.losses() == pytest.approx(workspace.losses("whole"), rel=1e-5)


def test_a_decaying_rate_and_the_loss_scale_go_on_where_they_were(workspace):
    scaling = {"precision": "fp16", "lossScale": {"initial": 2**22, "interval": 3}}
    spec = layout(
        replicas=2,
        zero=2,
        steps=14,
        optimizer={"schedule": "cosine"},
        checkpoint={"everySteps": 5},
        **scaling,
    )
    workspace.run(**spec)
    shutil.rmtree(workspace.output() / "checkpoints/step-14")
    shutil.rmtree(workspace.output() / "checkpoints/step-10")
    workspace.run(**spec)
    lines = [
        [line[key] for key in ("step", "lr", "loss", "gradNorm", "lossScale")] for line in workspace.metrics()
    ]
    assert lines[14:] == lines[5:14]


def test_a_kill_in_the_middle_of_a_save_never_stops_a_resume(tmp_path):
    kill_while_saving(tmp_path, kills=5)
    assert (tmp_path / "killed/model/model.safetensors").read_bytes() == (
        tmp_path / "undisturbed/model/model.safetensors"
    ).read_bytes()


def on_small_disk(workspace, script):
    """Returns what the script printed. `size N` makes room for N checkpoints, and `run KEEP` runs the job."""
    (workspace.folder / "job.yaml").write_text(json.dumps(job(nodes=2, recovery={"maxRestarts": 0})))
    prelude = """mkdir runs; mount -t tmpfs -o size=9m small runs
        size() { mount -o remount,size=$(($1 * 385 + 180))k runs; }
        run() { deepscale run job.yaml --set spec.train.checkpoint.keep=$1; }
    """
    command = ["unshare", "-rm", "sh", "-ec", f"{prelude}{script}; cp -r runs kept"]
    done = subprocess.run(command, cwd=workspace.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (workspace.folder / "kept/job/model/model.safetensors").exists()
    return done.stderr


@pytest.mark.parametrize("keep", [1, 2])
def test_a_full_disk_is_named_and_its_advice_helps(can_host, workspace, keep):
    printed = on_small_disk(workspace, f"size 2; run 3 && exit 1; run {keep}")
    assert "safetensors: No space left on device. Free some space, or lower train.checkpoint.keep" in printed
    assert "from checkpoint runs/job/checkpoints/step-4" in printed


def test_no_partial_export_keeps_a_disk_full(can_host, workspace):
    on_small_disk(
        workspace,
        """run 1; rm -r runs/job/model; head -c 9M /dev/zero >runs/job/.deepscale/staging-1/killed || true
        run 1; rm -r runs/job/model; head -c 9M /dev/zero >runs/full || true; truncate -s -60k runs/full
        run 1 && exit 1; test -z "$(find runs/job -name 'model*')"; rm runs/full; run 1""",
    )


def test_a_run_that_the_first_release_stopped_goes_on_as_it_would_have(workspace):
    shutil.copytree(STOPPED, workspace.folder, dirs_exist_ok=True)
    wanted = [json.loads(line) for line in (STOPPED / "undisturbed.jsonl").read_text().splitlines()]
    manifest = merged(
        json.loads((STOPPED / "job.json").read_text()), {"spec": {"train": {"steps": len(wanted)}}}
    )
    printed = run_job(workspace.folder, manifest)
    assert "from checkpoint" in printed and "does not say where its records begin" in printed
    assert workspace.losses() == pytest.approx([line["loss"] for line in wanted], rel=1e-5)
    assert workspace.metrics()[-1]["validationLoss"] == pytest.approx(wanted[-1]["validationLoss"], rel=1e-5)


def test_a_checkpoint_of_format_1_resumes(workspace):
    shutil.copytree(STORED, workspace.output() / "checkpoints/step-2")
    model = json.loads((STORED / "manifest.json").read_text())["config"]
    workspace.run("whole", train={"model": model, "steps": 4})
    workspace.run(train={"model": model, "steps": 4})
    assert workspace.losses() == pytest.approx(workspace.losses("whole")[2:], rel=1e-5)


def test_a_run_that_began_with_carriage_returns_as_tokens_keeps_them(workspace):
    saved = TEXT.replace("\n", "\r\n").encode("utf-8-sig")
    (workspace.folder / "text.txt").write_bytes(saved)
    np.save(workspace.folder / "bytes.npy", np.frombuffer(saved[3:], np.uint8))
    as_saved = {"data": {"path": "bytes.npy"}}
    workspace.run(train=as_saved | {"steps": 2})
    (workspace.folder / "wide.txt").write_text(TEXT[:200], "utf-16")
    workspace.run(train={"data": {"validationPath": "wide.txt"}})
    workspace.assert_undisturbed(train=as_saved)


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


def test_one_changed_byte_is_noticed_and_an_unchanged_file_is_not_read_again(workspace):
    workspace.run("base", train={"steps": 1, "model": {"vocab_size": 20_000}})
    tokens = workspace.folder / "tokens.npy"
    np.save(tokens, np.zeros(40 << 20, np.uint8))
    train = {"model": "runs/base/model", "data": {"path": "tokens.npy"}, "steps": 1}
    workspace.run(nodes=2, train=train)

    def flip(path, offset, keep_time=False):
        before = path.stat()
        with path.open("r+b") as file:
            os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + (not keep_time)))

    weights = workspace.output("base") / "model/model.safetensors"
    for path, offset, message in [
        (tokens, 17 << 20, "holds other tokens"),
        (weights, 100_000, "other weights"),
    ]:
        flip(path, offset)
        assert message in workspace.run(code=1, nodes=2, train=train)
        flip(path, offset)
    workspace.run(nodes=3, train=train)
    flip(tokens, 17 << 20, keep_time=True)
    workspace.run(train=train)


def test_a_finished_job_that_is_run_again_leaves_the_users_files_in_its_model(workspace):
    workspace.run()
    model = workspace.output() / "model"
    (model / "tokenizer.json").write_text("mine")
    (model / "config.json").write_text((model / "config.json").read_text().replace("{", '{"mine": 1,', 1))
    before = snapshot(model)
    assert "step 6 is the last" in workspace.run()
    assert snapshot(model) == before
    workspace.run(train={"steps": 7})
    assert [path.name for path, data in snapshot(model).items() if data != before[path]] == [
        "model.safetensors"
    ]


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_damaged_checkpoints_are_set_aside_for_the_last_good_one(workspace):
    workspace.run(nodes=2)
    checkpoints = workspace.output() / "checkpoints"
    flip_last_byte(checkpoints / "step-6/shard-00001.safetensors")
    os.truncate(checkpoints / "step-4/shard-00000.safetensors", 30_000)
    printed = workspace.run(nodes=2)
    assert re.search("checkpoint 6 is damaged .*shard-00001.* does not match its checksum", printed)
    assert re.search("checkpoint 4 is damaged .*shard-00000.* is cut short", printed)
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
