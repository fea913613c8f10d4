"""The demo recovers, and trains exactly what an undisturbed run does."""

import os
import shutil
import subprocess
import sys

from cluster.paths import CHECKOUT
from support.training import Workspace


def test_every_loss_equals_that_of_an_undisturbed_run(can_host, workspace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT / "tools"), "OMP_NUM_THREADS": "1"}
    demo = subprocess.run(
        [sys.executable, "-m", "demo", folder], env=environment, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "NodeLost" in demo.stdout and "Succeeded" in demo.stdout

    shutil.copy(CHECKOUT / "README.md", workspace.folder)
    command = ["deepscale", "run", CHECKOUT / "examples/tiny-llama.yaml"]
    subprocess.run(command, cwd=workspace.folder, env=environment, check=True)
    wanted = workspace.losses("tiny-llama")
    lines = Workspace(folder / "storage").metrics("tiny-llama")
    assert {line["attempt"] for line in lines} == {1, 2}
    assert {line["step"] for line in lines} == set(range(1, len(wanted) + 1))
    assert [line["loss"] for line in lines] == [wanted[line["step"] - 1] for line in lines]
    assert wanted[-1] < wanted[0] / 2


def test_without_namespaces_it_shows_a_recovery_on_this_machine(tmp_path, capsys):
    from demo.local import demonstrate

    demonstrate(tmp_path, steps=150)
    assert {line["attempt"] for line in Workspace(tmp_path).metrics("tiny-llama")} == {1, 2}
    assert "The loss fell" in capsys.readouterr().out
