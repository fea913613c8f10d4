"""What the agent gives Python programs: a callback for transformers' Trainer, and otherwise nothing."""

import json
import os
import signal
import subprocess
import sys

import pytest
from cluster import wait_until
from cluster.paths import CHECKOUT
from support.programs import SCRIPTS, program
from support.training import ENDLESS, children, finish, read_metrics, run_job, start_job

FLAGS = [
    "--output_dir={outputDir}",
    "--use_cpu",
    "--logging_steps=2",
    "--disable_tqdm=true",
    "--save_strategy=no",
]
RESUME = {
    "glob": "checkpoint-*",
    "completeWhen": "trainer_state.json",
    "args": ["--resume_from_checkpoint", "{checkpoint}"],
}
ONCE = {"maxRestarts": 0}


def test_a_stock_trainer_reports_and_all_ranks_save_and_stop_when_one_node_is_drained(tmp_path):
    # When the shell ends, the rest of its process group gets SIGTERM, as under torchrun.
    command = ["sh", "-c", 'python "$@"; exit', "-", str(SCRIPTS / "trainer.py"), *FLAGS]
    command += [f"--max_steps={ENDLESS}", "--dataloader_num_workers=1", "--dataloader_persistent_workers"]
    manifest = program("job", command, nodes=2, resumeFrom=RESUME, recovery=ONCE)
    output = tmp_path / "runs/job"

    def await_loss(attempt):
        def has_one():
            return any(line["attempt"] == attempt and "loss" in line for line in read_metrics(output))

        wait_until(lambda: has_one() or process.poll() is not None, f"a loss of attempt {attempt}", 300)

    with start_job(tmp_path, manifest) as process:
        await_loss(1)
        os.kill(children(process.pid)[1], signal.SIGTERM)
        await_loss(2)
        process.send_signal(signal.SIGINT)
        printed = finish(process, 130)

    lines = read_metrics(output)
    saves = [line["checkpointStep"] for line in lines if "checkpointStep" in line]
    assert saves == [max(line["step"] for line in lines if line["attempt"] == n) for n in (1, 2)], printed
    assert "Evicted" in printed and "train_runtime" not in printed, "train() must not return"
    for step in saves:
        assert f"saved step {step} and stopped" in printed
        assert len(list(output.glob(f"checkpoint-{step}/rng_state_*.pth"))) == 2
    assert [line["step"] for line in lines if len(line) == 4] == list(range(1, saves[1] + 1))
    history = json.loads((output / f"checkpoint-{saves[1]}/trainer_state.json").read_text())["log_history"]
    assert [(line["step"], line["loss"], line["lr"], line["steps"]) for line in lines if "loss" in line] == [
        (line["step"], line["loss"], line["learning_rate"], ENDLESS) for line in history
    ]


def test_an_imported_callback_leaves_alone_what_the_program_does_itself_and_ranks_without_it(tmp_path):
    command = ["python", str(SCRIPTS / "own_callback.py")]
    manifest = program("job", command, env={"DEEPSCALE_CALLBACK": "off"}, nodes=2, recovery=ONCE)
    assert run_job(tmp_path, manifest).count("ended at step 4 after 1 SIGTERM") == 2
    lines = read_metrics(tmp_path / "runs/job")
    assert [(line["step"], "mine" in line) for line in lines] == [
        (1, False),
        (2, False),
        (2, True),
        (4, True),
    ]


@pytest.mark.parametrize(("who", "state"), [("$$", "succeeded"), ("1", "failed")])
def test_a_rank_that_outlasts_its_sigterm_succeeds(bench, who, state):
    script = f"""trap 'touch $DEEPSCALE_PYTHONPATH/outlasted-{who}; exit 0' TERM
        echo $$ > pid-0; sleep 999 & wait"""
    agent = bench.agent(script)
    bench.run([agent])
    bench.rank(0)
    bench.run([agent], kind="save")
    agent.await_state(state)


def test_ranks_learn_of_a_folder_that_vanishes_and_keep_the_users_device(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", "mine")
    agent = bench.agent("echo $ACCELERATE_TORCH_DEVICE $DEEPSCALE_VANISHING_DIR", "--output-vanishes")
    bench.run([agent])
    assert agent.process.stdout.readline().endswith(f"] mine {tmp_path}/out\n")


SHOW = "import sitecustomize, sys; print('seen', getattr(sitecustomize, 'whose', None), *sys.path[1:2])"


@pytest.mark.parametrize("launcher", ["torch", "node"])
def test_the_users_sitecustomize_runs_and_keeps_its_name_and_path(tmp_path, launcher):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/sitecustomize.py").write_text("whose = 'mine'")
    manifest = program("job", ["python", "-c", SHOW], launcher, {"PYTHONPATH": f"{tmp_path}/mine"})
    assert f"seen mine {tmp_path}/mine\n" in run_job(tmp_path, manifest)


def python(script, *path):
    variables = {"PYTHONPATH": ":".join(map(str, path)), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True
    )


MODULES = CHECKOUT / "trainer-image/agent/python"


def test_a_program_without_transformers_loads_nothing_more():
    script = "import sys; print(*sys.modules)"
    assert set(python(script, MODULES).stdout.split()) - set(python(script).stdout.split()) <= {
        "sitecustomize"
    }


def test_a_faulty_sitecustomize_and_an_unknown_transformers_are_reported_and_stop_nothing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import absent")
    (tmp_path / "transformers").mkdir()
    for name in ("transformers/__init__", "transformers/trainer", "torch"):
        (tmp_path / f"{name}.py").write_text("works = True")
    done = python("import transformers.trainer as t; print(t.works)", MODULES, tmp_path)
    assert done.stdout == "True\n"
    assert "No module named 'absent'" in done.stderr and "does not get DeepScale's callback" in done.stderr
