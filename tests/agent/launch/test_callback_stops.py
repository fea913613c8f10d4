"""Where the callback stops a Trainer. That runs in this process, so that the imports are paid for once."""

import multiprocessing
import os
import runpy
import signal
import subprocess

import pytest
import torch
from cluster.paths import CHECKOUT
from support.training import read_metrics
from transformers import Trainer, TrainerCallback, TrainingArguments


class Model(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}


class At(TrainerCallback):
    """Acts during that step."""

    def __init__(self, step, act=lambda: signal.raise_signal(signal.SIGTERM)):
        self.step, self.act = step, act

    def on_step_begin(self, args, state, control, **_):
        if state.global_step + 1 == self.step:
            self.act()


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Makes a Trainer whose epochs have four steps."""
    monkeypatch.setenv("DEEPSCALE_OUTPUT_DIR", str(tmp_path))
    monkeypatch.setenv("DEEPSCALE_PYTHONPATH", str(tmp_path))
    ours = runpy.run_path(CHECKOUT / "trainer-image/agent/python/deepscale_callback.py")["DeepScaleCallback"]
    samples = [{"x": torch.ones(1), "labels": torch.ones(1)}] * 32

    def make(*callbacks, **settings):
        defaults = {"max_steps": 10, "save_strategy": "no", "use_cpu": True, "disable_tqdm": True}
        arguments = TrainingArguments(str(tmp_path), **defaults | settings)
        return Trainer(
            Model(1, 1), arguments, train_dataset=samples, eval_dataset=samples, callbacks=[ours, *callbacks]
        )

    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    yield make
    signal.signal(signal.SIGTERM, before)


def stop(trainer):
    """The steps that it saved."""
    with pytest.raises(SystemExit, match="143"):
        trainer.train()
    names = os.listdir(trainer.args.output_dir)
    return sorted(int(name.split("-")[1]) for name in names if name.startswith("checkpoint-"))


@pytest.mark.parametrize(("vanishing", "saved"), [(".", []), ("..", []), ("other", [2])])
def test_it_saves_only_where_that_lasts(make, tmp_path, monkeypatch, vanishing, saved):
    monkeypatch.setenv("DEEPSCALE_VANISHING_DIR", str(tmp_path / vanishing))
    assert stop(make(At(2))) == saved


def test_an_epoch_keeps_its_evaluation(make):
    trainer = make(At(4), eval_strategy="epoch", save_strategy="epoch", load_best_model_at_end=True)
    assert stop(trainer) == [4, 5]
    assert trainer.state.best_model_checkpoint.endswith("checkpoint-4")


def test_epochs_of_one_step_put_off_the_stop_only_once(make):
    assert stop(make(At(2), per_device_train_batch_size=32)) == [3]


class AtTheEnd(TrainerCallback):
    def on_evaluate(self, *_, **__):
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("sender", [At(3), AtTheEnd()])
def test_a_run_that_is_over_ends_as_usual_and_the_next_one_stops(make, tmp_path, sender):
    assert make(sender, max_steps=3, eval_strategy="steps", eval_steps=3).train().global_step == 3
    assert (tmp_path / f"outlasted-{os.getpid()}").exists()
    assert stop(make()) == [1]


@pytest.mark.parametrize(("strategy", "pushes"), [("no", 0), ("steps", 1)])
def test_only_the_scripts_own_saves_are_pushed(make, strategy, pushes):
    trainer, pushed = make(At(2), save_strategy=strategy, save_steps=2), []
    trainer.args.push_to_hub, trainer._push_from_checkpoint = True, pushed.append
    assert (stop(trainer), len(pushed)) == ([2], pushes)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_only_workers_leave_the_process_group(make):
    def start_children():
        subprocess.run(["true"], preexec_fn=os.setsid, check=True)
        forking = multiprocessing.get_context("fork")
        (child := forking.Process(target=os.setsid)).start()
        child.join()
        assert child.exitcode == 0
        loader = torch.utils.data.DataLoader(
            [0], num_workers=1, collate_fn=lambda _: os.getpgrp(), multiprocessing_context=forking
        )
        assert list(loader) != [os.getpgrp()]

    make(At(1, start_children), max_steps=1).train()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_it_marks_the_lines_that_the_trainer_sends_to_wandb(make, tmp_path):
    trainer = make(max_steps=1)
    trainer.args.report_to = ["wandb"]  # too late to start the client
    trainer.train()
    assert {line.get("sentToWandb") for line in read_metrics(tmp_path)} == {True}
