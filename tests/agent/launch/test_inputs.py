"""Inputs, DeepSpeed configs, resumeFrom and mistakes, with programs that start at once."""

import json
import os
import signal
import subprocess

import pytest
from cluster import wait_until
from support.programs import notes, program
from support.training import finish, is_running, job, run_job, start_job

INPUTS = {
    "epochs": {"type": "integer", "value": 30},
    "lr": {"type": "number", "value": 0.5},
    "fast": {"type": "boolean", "value": False},
    "data": {"type": "path", "value": "data/a b"},
}
CONFIG = '{\n  # Hjson\n  optimizer: {params: {lr: 1, eps: 2}},\n  name: "run-{inputs.epochs}"\n}'
OVERRIDES = {"optimizer.params.lr": "{inputs.lr}", "fp16.enabled": "{inputs.fast}", "n": "{inputs.epochs}"}


def test_inputs_and_the_containers_variables_reach_the_command(tmp_path):
    command = ["echo", "{inputs.epochs} {inputs.lr} {inputs.fast} {inputs.data} {outputDir} $(B) $$(B) {{x}}"]
    manifest = program("job", command, env={"A": "a", "B": "$(A)b"}, inputs=INPUTS)
    printed = run_job(tmp_path, manifest, "--input=epochs=5", "--input=fast=true")
    assert f"[rank 0] 5 0.5 true {tmp_path}/data/a b {tmp_path}/runs/job ab $(B) {{x}}\n" in printed
    assert f'warning: spec.inputs.data: "{tmp_path}/data/a b" does not exist' in printed


@pytest.mark.parametrize("source", ["path", "inline", "configMap", "variable", "shell"])
def test_a_config_from_each_source_gets_overrides_of_the_inputs_types(tmp_path, source):
    (tmp_path / "ds.json").write_text(CONFIG)
    given = {"path": "ds.json", "inline": CONFIG, "configMap": {"name": "mine"}}
    manifest = program(
        "job",
        ["cp", "{deepspeedConfig}", "seen.json"],
        env={"DEEPSPEED_CONFIG_JSON": CONFIG} if source == "variable" else {},
        inputs=INPUTS,
        deepspeedConfig={"overrides": OVERRIDES} | ({source: given[source]} if source in given else {}),
    )
    config_map = {"kind": "ConfigMap", "metadata": {"name": "mine"}, "data": {"ds.json": CONFIG}}
    subprocess.run(
        ["deepscale", "run", "-", "--input=lr=1e-4"],
        input=f"{json.dumps(config_map)}\n---\n{json.dumps(manifest)}",
        env=os.environ | ({"DEEPSPEED_CONFIG_JSON": CONFIG} if source == "shell" else {}),
        cwd=tmp_path,
        text=True,
        check=True,
    )
    wanted = {
        "fp16": {"enabled": False},
        "n": 30,
        "name": "run-30",
        "optimizer": {"params": {"eps": 2, "lr": 1e-4}},
    }
    assert json.dumps(json.loads((tmp_path / "seen.json").read_text())) == json.dumps(wanted)


def test_the_built_in_trainer_gets_the_config_with_its_overrides(workspace):
    (workspace.folder / "ds.json").write_text(
        '{train_batch_size: 4, optimizer: {type: "AdamW", params: {lr: 1}}}'
    )
    config = {"path": "ds.json", "overrides": {"optimizer.params.lr": "{inputs.lr}"}}
    train = {"globalBatchSize": None, "optimizer": None, "steps": 2}
    run_job(workspace.folder, job(inputs=INPUTS, deepspeedConfig=config, train=train), "--input=lr=0.125")
    assert [line["lr"] for line in workspace.metrics()] == [0.125, 0.125]


def test_all_ranks_resume_from_the_same_newest_complete_checkpoint(tmp_path):
    resume = {"glob": "checkpoint-*", "completeWhen": "state.json", "args": ["--from", "{checkpoint}"]}
    # Node 0 completes a newer one as soon as it starts, which the other nodes must not take.
    script = 'echo "[$*]"; cd {outputDir}; [ $# = 0 ] || echo 1 > checkpoint-200/state.json'
    manifest = program("job", ["sh", "-c", script, "sh"], nodes=3, resumeFrom=resume)
    assert run_job(tmp_path, manifest).count("] []\n") == 3
    states = {9: "{}", 10: '{"norm": NaN, "loss": -Infinity}', 100: '{"cut": ', 110: "", 200: None}
    for step, state in states.items():
        (tmp_path / f"runs/job/checkpoint-{step}").mkdir()
        if state is not None:
            (tmp_path / f"runs/job/checkpoint-{step}/state.json").write_text(state)
    assert run_job(tmp_path, manifest).count(f"] [--from {tmp_path}/runs/job/checkpoint-10]\n") == 3


def test_a_program_behind_a_shell_gets_sigterm_and_may_finish(tmp_path):
    inner = "trap 'sleep 0.5; echo 1 > saved-0.json; exit' TERM; touch ready; while :; do sleep 0.05; done"
    with start_job(tmp_path, program("job", ["sh", "-c", 'sh -c "$0"; echo more', inner])) as process:
        wait_until((tmp_path / "ready").exists, "the program to start")
        process.send_signal(signal.SIGINT)
        finish(process, 130)
    assert notes(tmp_path, "saved") == [1]


@pytest.mark.parametrize("interrupts", [0, 2])
def test_a_process_in_a_session_of_its_own_ends_with_the_job(tmp_path, interrupts):
    script = f"""trap '' TERM
        setsid sh -c 'echo $$$$ > draft; mv draft pid; exec sleep 999' &
        until [ -e pid ]; do sleep 0.01; done
        touch ready; sleep {999 * interrupts}"""
    with start_job(tmp_path, program("job", ["sh", "-c", script])) as process:
        wait_until((tmp_path / "ready").exists, "the program to start")
        for _ in range(interrupts):
            process.send_signal(signal.SIGINT)
            process.stderr.readline()
        finish(process, 130 if interrupts else 0)
    assert not is_running(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize(
    ("fields", "flags", "message"),
    [
        ({"inputs": INPUTS}, ["--input=epochs=1.5"], "--input epochs=1.5: epochs must be an integer"),
        ({"inputs": INPUTS}, ["--input=epoch=1"], "no such input. Its inputs are data, epochs, fast, lr"),
        (
            {"inputs": INPUTS},
            ["--set=spec.inputs.lr.value=x"],
            'spec.inputs.lr.value: must be a number, not "x"',
        ),
        ({"inputs": INPUTS, "command": ["echo", "{inputs.epoch}"]}, [], "unknown placeholder {inputs.epoch}"),
        ({"command": []}, [], "containers[0].command: is required without spec.train"),
        ({"command": ["pyton"]}, [], "containers[0].command: pyton is not on the PATH"),
        ({"command": ["python", "trian.py"]}, [], "containers[0].command: there is no trian.py"),
        ({"command": ["python train.py"]}, [], "Write it as a list, such as [python, train.py]"),
        ({"command": ["torchrun", "train.py"]}, [], "would train alone. Set spec.launcher to node"),
        ({"launcher": "mpi"}, [], "spec.launcher: is mpi, but mpirun is not on the PATH (/nowhere)"),
        ({"launcher": "deepspeed"}, [], "spec.launcher: is deepspeed, but deepspeed is not on the PATH"),
        ({"launcher": "accelerate"}, [], "spec.launcher: is accelerate, but accelerate is not on the PATH"),
        ({"deepspeedConfig": {"path": "none.json"}}, [], "none.json does not exist"),
        ({"deepspeedConfig": {"configMap": {"name": "x"}}}, [], "Put the ConfigMap in this file"),
    ],
)
def test_a_mistake_fails_at_once_by_name(tmp_path, fields, flags, message):
    env = {"PATH": "/nowhere"} if "launcher" in fields else {}
    printed = run_job(
        tmp_path,
        program("job", env=env, nodes=2, recovery={"maxRestarts": 1}, **{"command": ["/bin/true"]} | fields),
        *flags,
        code=1,
    )
    assert message in printed and "attempt 2" not in printed


def test_a_launcher_that_starts_no_ranks_is_quoted(tmp_path):
    manifest = program("job", ["true"], "mpi4", launcherArgs=["--no-such-flag"], recovery={"maxRestarts": 0})
    verdict = run_job(tmp_path, manifest, code=1).partition("deepscale: ")[2]
    assert (
        "the launcher mpi ended with code 1 before it started the ranks" in verdict
        and "no-such-flag" in verdict
    )
