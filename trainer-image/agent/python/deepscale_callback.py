"""Has transformers' Trainer report its steps to DeepScale, and save and stop on SIGTERM."""

from __future__ import annotations

import contextlib
import json
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers.trainer_callback import TrainerCallback

EXIT_STOPPED = 143
NAMES = {
    "eval_loss": "validationLoss",
    "grad_norm": "gradNorm",
    "learning_rate": "lr",
    "train_tokens_per_second": "tokensPerSecond",
}


class Sigterm:
    """Notes the signal, unless the program handles it itself."""

    has_come = False  # for good, so that a later `train` stops too
    _was_inherited = False

    def catch(self) -> None:
        self._replace(signal.SIG_DFL, self._note)

    def release(self) -> None:
        self._replace(self._note, signal.SIG_DFL)

    def release_in_child(self) -> None:
        """A pool ends its workers with SIGTERM."""
        self._was_inherited = signal.getsignal(signal.SIGTERM) == self._note
        self.release()

    def detach_worker(self) -> None:
        """The SIGTERM that torchrun or a shell's end brings to the whole process group must spare the workers
        of a data loader or a pool, or the step would fail before the save. Other children stay in the group,
        since the leader of one cannot call setsid."""
        if self._was_inherited and multiprocessing.current_process().daemon:
            os.setpgid(0, 0)

    def outlast(self) -> None:
        """Tells the agent that the program never learned of the signal, so that an exit with 0 counts."""
        with contextlib.suppress(KeyError, OSError):  # the job then resumes from its last checkpoint
            Path(os.environ["DEEPSCALE_PYTHONPATH"], f"outlasted-{os.getpid()}").touch()

    def _note(self, number: int, frame: object) -> None:
        self.has_come = True

    @staticmethod
    def _replace(old: Any, new: Any) -> None:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == old:
            signal.signal(signal.SIGTERM, new)


class MetricsFile:
    """Appends to metrics.jsonl, until it finds that the program writes there itself."""

    def __init__(self) -> None:
        folder = os.environ.get("DEEPSCALE_OUTPUT_DIR")
        is_first_rank = os.environ.get("RANK", "0") == "0"
        self._path = os.path.join(folder, "metrics.jsonl") if folder and is_first_rank else None
        self._size: int | None = None
        self._has_failed = False

    def append(self, args: Any, state: Any, numbers: dict[str, float]) -> None:
        if self._path is None or not state.is_world_process_zero:
            return
        attempt = int(os.environ.get("DEEPSCALE_ATTEMPT", "1"))
        line = {"step": state.global_step, "steps": state.max_steps, "attempt": attempt, "time": time.time()}
        if "wandb" in (args.report_to or ()):
            line["sentToWandb"] = True  # or the agent would make a second run of it
        text = json.dumps({**numbers, **line}) + "\n"
        try:
            with open(self._path, "ab") as file:
                if self._size is not None and file.tell() > self._size:
                    self._path = None
                    return
                file.write(text.encode())
                self._size = file.tell()
        except OSError as error:
            self._size = None
            if not self._has_failed:
                print(f"warning: cannot report the Trainer's steps: {error}", file=sys.stderr)
            self._has_failed = True


class Ranks:
    """The ranks of one call of `train`, which must stop at the same step."""

    formed = 0

    def __init__(self, arguments: Any) -> None:
        self._device = arguments.device
        self._is_alone = arguments.world_size == 1
        self._can_agree: bool | None = None
        Ranks.formed += not self._is_alone
        self._key = f"deepscale/callback-{Ranks.formed}"
        self._count(1)

    def can_agree(self) -> bool:
        """Whether all have the callback. A pod from before an upgrade has none, and joins no all-reduce.

        Ask only after a step, which no rank ends before all have begun to train.
        """
        if self._can_agree is None:
            torch.zeros(1, device=self._device).item()  # waits for a GPU to get that far
            count = self._count(0)
            self._can_agree = self._is_alone or (count > 0 and count == dist.get_world_size())
        return self._can_agree

    def any(self, flag: bool) -> bool:
        if self._is_alone:
            return flag
        total = torch.tensor([float(flag)], device=self._device)
        dist.all_reduce(total)
        return bool(total.item())

    def _count(self, added: int) -> int:
        if self._is_alone or not dist.is_available() or not dist.is_initialized():
            return 0
        try:
            return int(dist.distributed_c10d._get_default_store().add(self._key, added))
        except (AttributeError, RuntimeError):  # the backend mpi has no store
            return int(dist.get_world_size())


def would_vanish(folder: str) -> bool:
    """Whether it ends with the pod. The agent fails a job that saves there."""
    vanishing = os.environ.get("DEEPSCALE_VANISHING_DIR")
    return vanishing is not None and Path(vanishing).resolve() in Path(folder, "any").resolve().parents


sigterm = Sigterm()
metrics = MetricsFile()
os.register_at_fork(after_in_child=sigterm.release_in_child)
multiprocessing.util.register_after_fork(sigterm, Sigterm.detach_worker)


class DeepScaleCallback(TrainerCallback):  # type: ignore[misc]
    """The agent adds it to every Trainer that it can reach. If a Trainer has two, the second does nothing."""

    _served_state: Any = None

    def __init__(self) -> None:
        self._ranks: Ranks | None = None  # while it serves a Trainer that trains
        self._has_put_off = False
        self._farewell: str | None = None  # once it stops

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._ranks = None if DeepScaleCallback._served_state is state else Ranks(args)
        DeepScaleCallback._served_state = state
        sigterm.catch()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._ranks is None:
            return
        metrics.append(args, state, {})
        if not self._ranks.can_agree():
            sigterm.release()
            if sigterm.has_come:
                sys.exit(EXIT_STOPPED)
        elif self._ranks.any(sigterm.has_come):
            sigterm.has_come = True
            self._stop_if_resumable(args, state, control)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if self._ranks is not None:
            given = (logs or {}).items()
            numbers = {NAMES.get(k, str(k)): v for k, v in given if isinstance(v, (int, float))}
            metrics.append(args, state, numbers)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._ranks is not None:
            metrics.append(args, state, {"checkpointStep": state.global_step})

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._exit_if_stopping(state)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._exit_if_stopping(state)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._ranks = DeepScaleCallback._served_state = None
        if sigterm.has_come:
            sigterm.outlast()  # and goes on catching, since this rank's own signal may be yet to come
        else:
            sigterm.release()

    def _stop_if_resumable(self, args: Any, state: Any, control: Any) -> None:
        if state.global_step >= state.max_steps or control.should_training_stop:
            return  # a Trainer that resumes always makes another step
        if float(state.epoch).is_integer() and not self._has_put_off:
            self._has_put_off = True  # only once, since an epoch may have a single step
            return  # it would not make up for this epoch's evaluation either
        control.should_evaluate = False  # it would come first, and might outlast the grace period
        if would_vanish(args.output_dir):
            self._farewell = f"stopped at step {state.global_step}, with no volume to save to"
            return
        if not control.should_save:
            args.push_to_hub = False  # the script did not ask to publish this one
        control.should_save = True
        self._farewell = f"saved step {state.global_step} and stopped"

    def _exit_if_stopping(self, state: Any) -> None:
        """One of the two events that call this follows every save, and the other callbacks' `on_save`.

        If `train` returned instead, the script would go on to publish a model that is half trained.
        """
        if self._ranks is None or self._farewell is None:
            return
        self._ranks.any(True)  # torchrun ends all ranks with the first, so each waits until all have saved
        if state.is_world_process_zero:
            print(self._farewell, file=sys.stderr)
        sys.exit(EXIT_STOPPED)
