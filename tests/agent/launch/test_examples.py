"""The examples of users' programs, as their first lines say to run them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cluster.paths import CHECKOUT
from support.programs import variables
from support.training import TEXT, read_metrics

EXAMPLES = CHECKOUT / "examples"


@pytest.fixture
def run(tmp_path):
    def run(file, *flags):
        if not (tmp_path / Path(file).name).exists():
            shutil.copytree(
                (EXAMPLES / file).parent, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs")
            )
        command = [
            shutil.which("deepscale"),
            "run",
            Path(file).name,
            "--set=spec.recovery.maxRestarts=0",
            *flags,
        ]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | variables("mpi4"),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


def test_the_classifier_learns_under_mpi_goes_on_under_torch_and_a_second_job_scores_it(run, tmp_path):
    run("classifier/train.yaml", "--input=epochs=2", "--input=lr=2e-2")
    run("classifier/train.yaml", "--input=epochs=4", "--input=lr=2e-2", "--set=spec.launcher=torch")
    lines = read_metrics(tmp_path / "runs/classifier")
    assert [(line["step"], line["lr"]) for line in lines] == [(32 * epoch, 0.02) for epoch in (1, 2, 3, 4)]
    run("classifier/evaluate.yaml")
    assert json.loads((tmp_path / "runs/classifier-score/report.json").read_text())["accuracy"] > 0.8


def test_gpt_neox_learns_under_the_deepspeed_launcher_with_a_shared_hostfile(run, tmp_path):
    (tmp_path / "corpus.txt").write_text(TEXT)
    run("gpt-neox/job.yaml", "--input=steps=20")
    output = tmp_path / "runs/gpt-neox"
    losses = [line["loss"] for line in read_metrics(output)]
    assert len(losses) == 20 and losses[0] > 5 and losses[-1] < 3
    assert (output / "hostfile").read_text() == "127.0.0.1 slots=1\n127.0.0.2 slots=1\n"
    assert json.loads((output / "model/config.json").read_text())["model_type"] == "gpt_neox"
