"""The examples, and scripts as processes: under `deepscale run`, in a bucket, and at Ctrl-C."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from cluster import wait_until
from cluster.paths import CHECKOUT
from support.programs import program
from support.training import ENDLESS, finish, ranks_of, read_metrics

EXAMPLES = CHECKOUT / "examples/python"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def script_job(*command, **spec):
    env = {"PYTHONPATH": os.environ["PYTHONPATH"]}
    return program("", ["python", *map(str, command)], env=env, nodes=2, **spec)["spec"] | {"train": None}


def test_a_70b_model_is_planned_for_2048_gpus_without_memory():
    printed = run("prlimit", "--data=3000000000", sys.executable, EXAMPLES / "plan_70b.py")
    shown = {name: float(value) for name, value in (line.split(": ") for line in printed.splitlines())}
    on_first_stage = (2 * 855_638_016 + 128_256 * 8192) / 8
    assert shown == pytest.approx(
        {
            "parameters": 70_553_706_496,
            "samples in a step": 2048,
            "GB of state on a GPU, unsplit": 70.5537 * 18,
            "copies of the model": 4,
            "pipeline efficiency": 512 / (512 + 63),
            "GB of state on a GPU": on_first_stage * (2 + 16 / 4) / 1e9,
            "GB that offloading would save": on_first_stage * 16 / 4 / 1e9,
        },
        rel=5e-3,
    )


def test_a_peft_model_resumes_on_fewer_ranks_and_peft_loads_its_adapter(tmp_path):
    from safetensors.torch import load_file

    run(*TORCHRUN, "--nproc-per-node=2", EXAMPLES / "peft_olmo.py", "--steps=4", cwd=tmp_path)
    assert "resuming from checkpoint" in run(
        sys.executable, EXAMPLES / "peft_olmo.py", "--steps=12", cwd=tmp_path
    )
    output = tmp_path / "runs/peft-olmo"
    lines = read_metrics(output)
    assert [line["step"] for line in lines] == list(range(1, 13)) and lines[-1]["loss"] < lines[0][
        "loss"
    ] - 0.2
    adapter = load_file(output / "adapter/adapter_model.safetensors")
    assert len(adapter) == 28 and all(each.any() for each in adapter.values())
    refused = subprocess.run(
        ["deepscale", "export", output, tmp_path / "model"], capture_output=True, text=True
    )
    assert refused.returncode == 1 and "state_dict()" in refused.stderr


@pytest.mark.parametrize("place", ["workspace", "remote"])
def test_a_job_outlasts_a_killed_rank_and_saves_when_it_is_stopped(place, request):
    space = request.getfixturevalue(place)
    with space.start(**script_job(EXAMPLES / "encoder.py", f"--steps={ENDLESS}")) as process:
        space.await_steps(count=5)
        os.kill(ranks_of(process)[1], signal.SIGKILL)
        space.await_steps(attempt=2)
        process.terminate()
        assert "saved step" in finish(process, 143)
    last = space.metrics()[-1]["step"]
    assert space.checkpoints()[-1] == last
    printed = space.run(**script_job(EXAMPLES / "encoder.py", f"--steps={last + 100}"))
    assert "loss on new digits: 0." in printed
    (source, repeated), after_stop = space.restarts()
    assert source == "memory" and repeated <= 1 and after_stop == ("checkpoint", 0)
    assert len(space.losses()) == last + 100
    if place == "remote":
        assert space.left_over() == [] and list(space.output().glob("tensorboard/*.deepscale"))


SCRIPT = """
import os, sys, time, torch, deepscale
trainer = deepscale.DistributedTrainer(torch.nn.Linear(2, 2))
trainer.setup_distributed_training()
def step(rows=1):
    trainer.train_step(torch.ones(rows, 2), torch.zeros(rows, dtype=torch.long))
step()
"""


def test_the_end_of_a_script_saves_and_a_mistake_is_not_retried(workspace):
    (workspace.folder / "script.py").write_text(SCRIPT + "step(trainer.step if trainer.rank else 1)")
    workspace.run(**script_job("script.py"))
    assert workspace.checkpoints() == [2]
    printed = workspace.run(**script_job("script.py"), code=1)
    assert "a step takes local_batch_size = 1 rows" in printed.splitlines()[-1]
    assert len(workspace.metrics()) == 3


def test_sigterm_to_torchrun_saves_although_a_loader_has_workers(tmp_path):
    script = """
import gc, torch, deepscale
def make(**settings):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    deepscale.ZeroOptimizer(model, 3)
    trainer = deepscale.DistributedTrainer(model, checkpoint_every=10**8, **settings)
    trainer.setup_distributed_training()
    return trainer
gc.disable()
make()  # which is left for the workers to collect
trainer = make(output_dir="out")
data = torch.utils.data.TensorDataset(torch.ones(10**6, 2), torch.zeros(10**6, dtype=torch.long))
for batch in torch.utils.data.DataLoader(data, num_workers=1, worker_init_fn=lambda _: gc.collect()):
    trainer.train_step(*batch)
"""
    (tmp_path / "script.py").write_text(script)
    with subprocess.Popen([*TORCHRUN, "--nproc-per-node=2", "script.py"], cwd=tmp_path) as process:
        try:
            wait_until(lambda: len(read_metrics(tmp_path / "out")) > 3, "some steps")
        finally:
            process.terminate()
    assert (tmp_path / f"out/checkpoints/step-{read_metrics(tmp_path / 'out')[-1]['step']}").exists()


def test_ctrl_c_ends_a_wait_for_another_rank_during_which_other_threads_run(tmp_path):
    script = (
        SCRIPT
        + """
import threading
def tell_once_waiting(main=threading.main_thread().ident):
    while sys._current_frames()[main].f_code.co_name != "checked_together":
        time.sleep(0.01)
    print("waiting", flush=True)
if trainer.rank == 1:
    sys.stdin.read()
threading.Thread(target=tell_once_waiting, daemon=True).start()
step()
"""
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        variables = os.environ | {"WORLD_SIZE": "2", "MASTER_PORT": str(free.getsockname()[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = ["env", "--default-signal=INT", sys.executable, "-c", script]
    first, second = (subprocess.Popen(command, env=variables | {"RANK": rank}, **pipes) for rank in "01")
    try:
        assert first.stdout.readline() == "waiting\n"
        first.send_signal(signal.SIGINT)
        assert finish(first, -signal.SIGINT).endswith("KeyboardInterrupt\n")
        assert "PeerLost: another rank has gone" in finish(second, 1)
    finally:
        first.kill()
        second.kill()
