"""Work between steps shows that it is alive, comes after the save, and gives way to a stop."""

import fcntl
import json
import os
import signal
import subprocess

import numpy as np
import pytest
from cluster import wait_until
from support.training import ENDLESS, children, finish, job, snapshot


def validating(workspace, samples, **train):
    """A sparse file, which a job validates on after each two steps."""
    np.lib.format.open_memmap(workspace.folder / "held.npy", "w+", np.uint8, (16 * samples + 1,))
    return {"data": {"validationPath": "held.npy"}} | train


def await_checkpoint(workspace, step):
    wait_until(lambda: workspace.checkpoints() == [step], f"the checkpoint of step {step}")


def test_a_validation_follows_its_save_is_no_hang_and_gives_way(workspace):
    train = validating(workspace, 10**8, steps=ENDLESS)
    with workspace.start(nodes=2, train=train, recovery={"hangTimeout": "8s"}) as process:
        printed = ""
        while "validating: 0%" not in printed:  # that line comes only after more than the timeout
            line = process.stderr.readline()
            assert line and "Hang" not in line, printed + line
            printed += line
        await_checkpoint(workspace, 2)
        process.send_signal(signal.SIGINT)
        assert "saved step 2 and stopped" in finish(process, 130)
    assert [(line["step"], "validationLoss" in line) for line in workspace.metrics()] == [
        (1, False),
        (2, False),
    ]


@pytest.mark.parametrize("steps", [2, 3], ids=["the last", "an earlier one"])
def test_a_kill_during_a_validation_loses_no_step_and_no_line(workspace, steps):
    train = validating(workspace, 10**8, steps=steps)
    with workspace.start(train=train, recovery={"maxRestarts": 0}) as process:
        await_checkpoint(workspace, 2)
        os.kill(children(children(process.pid)[0])[0], signal.SIGKILL)
        finish(process, 1)
    assert len(workspace.metrics()) == 1
    train = validating(workspace, 30, steps=steps)
    workspace.run(nodes=1, train=train)
    workspace.run("whole", train=train)
    assert [line["step"] for line in workspace.metrics()] == list(range(1, steps + 1))
    assert workspace.losses() == workspace.losses("whole")
    assert workspace.metrics()[-1]["validationLoss"] == workspace.metrics("whole")[-1]["validationLoss"]


def test_a_newcomer_to_the_output_folder_is_refused_and_the_running_job_trains_on(workspace):
    with workspace.start(train={"steps": ENDLESS}) as process:
        workspace.await_steps()
        variables = {
            "DEEPSCALE_TRAIN": json.dumps(job(train={"steps": ENDLESS})["spec"]["train"]),
            "DEEPSCALE_OUTPUT_DIR": "runs/job",
            "DEEPSCALE_RUN_ID": "newcomer",
            "DEEPSCALE_JOB": "blue/job",
        }
        done = subprocess.run(
            "deepscale-trainer",
            cwd=workspace.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 78 and "is training in runs/job" in done.stderr, done.stderr
        workspace.await_steps(count=len(workspace.metrics()) + 2)
        process.send_signal(signal.SIGINT)
        assert "attempt 2" not in finish(process, 130)


def test_the_final_export_gives_way_to_a_stop_and_the_next_start_makes_it(workspace):
    """A full pipe holds the trainer at the line of its last step, when it is too late to stop that step."""

    def start(name, output):
        train = json.dumps(job(train={"steps": 1})["spec"]["train"])
        variables = {"DEEPSCALE_TRAIN": train, "DEEPSCALE_OUTPUT_DIR": f"runs/{name}"}
        return subprocess.Popen(
            "deepscale-trainer", cwd=workspace.folder, env=os.environ | variables, stdout=output
        )

    before_the_step = start("trial", subprocess.PIPE).communicate()[0].partition(b"step 1/1")[0]
    reader, writer = os.pipe()
    os.write(writer, b"." * (fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1) - len(before_the_step)))
    with start("job", writer) as trainer, os.fdopen(reader) as printed:
        os.close(writer)
        workspace.await_steps(count=1)
        trainer.send_signal(signal.SIGTERM)
        assert printed.read().endswith("saved step 1 and stopped\n") and trainer.wait() == 143
    assert workspace.checkpoints() == [1] and not list(workspace.output().rglob("model*"))
    assert "wrote runs/job/model" in start("job", subprocess.PIPE).communicate()[0].decode()


def test_an_export_that_is_interrupted_or_killed_leaves_nothing_for_long(workspace):
    workspace.run()
    command, models = ["deepscale", "export", "runs/job", "models/tuned"], workspace.folder / "models"

    def interrupt_at_once():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        signal.raise_signal(signal.SIGTERM)

    done = subprocess.run(
        command, cwd=workspace.folder, preexec_fn=interrupt_at_once, capture_output=True, text=True
    )
    assert "interrupted" in done.stderr and not list(models.iterdir())

    (models / "tuned.deepscale-partial").mkdir()
    (models / "tuned.deepscale-partial/model.safetensors").write_text("half")
    subprocess.run(command, cwd=workspace.folder, check=True)
    assert [path.name for path in models.iterdir()] == ["tuned"]
    assert sorted(snapshot(models).values()) == sorted(snapshot(workspace.output() / "model").values())
