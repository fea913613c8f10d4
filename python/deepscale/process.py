"""This process among the ranks of a job: meeting the others, and ending as an agent expects."""

import atexit
import contextlib
import fcntl
import functools
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

import torch
import torch.distributed as dist

from . import _C
from .errors import Error, PeerLost, RankFailed, UsageError

SECONDS_FOR_OTHERS_TO_EXIT = 60


def has_process_group() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def rank_and_size() -> tuple[int, int]:
    """Without meeting anybody."""
    if world.cache_info().currsize:
        return world().rank, world().size
    if has_process_group():
        return dist.get_rank(), dist.get_world_size()
    return _C.rank_and_size()


def is_agents_child() -> bool:
    """A process that a rank has started inherits the variables, and has other files under their numbers."""
    try:
        events, copies = (int(os.environ[f"DEEPSCALE_{name}_FD"]) for name in ("EVENTS", "COPIES"))
        is_writer = fcntl.fcntl(events, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
        return (
            is_writer and stat.S_ISFIFO(os.fstat(events).st_mode) and stat.S_ISSOCK(os.fstat(copies).st_mode)
        )
    except (KeyError, ValueError, OSError):
        return False


@functools.cache
def world() -> _C.World:
    """Meets the other ranks at the first call."""
    # A pipeline has more streams than the default of 8 queues, and a receive must not wait behind a send.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    if (
        torch.cuda.is_available()
        and _C.devices()[0] != "nccl"
        and os.environ.get("DEEPSCALE_DEVICE") != "cpu"
    ):
        raise UsageError(
            "this machine has a GPU, and deepscale was built without CUDA. Install it again without "
            "DEEPSCALE_DEVICE=cpu, or set that now too"
        )
    if is_agents_child():
        sys.excepthook = functools.partial(exit_for_agent, sys.excepthook)
    else:
        for name in ("DEEPSCALE_EVENTS_FD", "DEEPSCALE_COPIES_FD"):
            os.unsetenv(name)  # for the runtime, which would write to them
    if not has_process_group():
        return _C.World(None)
    return _C.World((dist.distributed_c10d._get_default_store(), dist.get_rank(), dist.get_world_size()))


def exit_for_agent(
    print_it: Any, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """The exit code tells the operator whether to restart the job, and which node to blame."""
    print_it(kind, error, traceback)
    if isinstance(error, (PeerLost, RankFailed, UsageError)):
        _C.tell_error(str(error))
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_C.EXIT_FATAL if isinstance(error, UsageError) else _C.EXIT_PEER_LOST)


@dataclass
class Checked:
    value: float = 0.0
    values: list[float] = field(default_factory=list)


@contextlib.contextmanager
def checked_together(call: str) -> Iterator[Checked]:
    """Begins a call that all ranks make. What the body raises on one is raised on all.

    Afterwards the result has every rank's `value`.
    """
    joined, checked, raised = world(), Checked(), None
    try:
        yield checked
    except Exception as error:
        raised = error
    checked.values = joined.begin_call(f"{call}()", raised, checked.value)


def meet_at(call: str) -> None:
    with checked_together(call):
        pass


@functools.cache
def claims_on_jobs_folder() -> list[str]:
    return []


def jobs_folder() -> str:
    """The output folder of the job that this is a rank of, or "" if there is none that lasts."""
    if os.environ.get("DEEPSCALE_VANISHING_DIR"):
        return ""
    return os.environ.get("DEEPSCALE_OUTPUT_URL") or os.environ.get("DEEPSCALE_OUTPUT_DIR", "")


def lasting_place(path: str | os.PathLike[str]) -> str:
    """Where a job's output is in a bucket, each node has a folder of its own for it, which no other sees."""
    url, local = os.environ.get("DEEPSCALE_OUTPUT_URL"), os.environ.get("DEEPSCALE_OUTPUT_DIR", "")
    if url and Path(path).is_relative_to(local):
        return f"{url}/{Path(path).relative_to(local)}".removesuffix("/.")
    return os.fspath(path)


def is_jobs_folder(folder: str) -> bool:
    return bool(folder and jobs_folder()) and os.path.realpath(folder) == os.path.realpath(jobs_folder())


def claim_jobs_folder() -> None:
    if claims_on_jobs_folder():
        raise UsageError(
            "another trainer of this script has the job's output folder. Give this one an output_dir of its "
            "own, or output_dir=False if it need not resume"
        )
    claims_on_jobs_folder().append(jobs_folder())


@functools.cache
def shield_forks_from_torchrun() -> None:
    """torchrun signals a rank's whole process group, and the rank needs its data's workers to the end."""
    if "TORCHELASTIC_RUN_ID" in os.environ and os.getsid(0) == os.getpid():
        os.register_at_fork(after_in_child=os.setpgrp)


class Attendant:
    """While a trainer has an output folder, SIGTERM and the script's end make it save."""

    def __init__(self, session: _C.Session, owner: object) -> None:
        self.session = session
        self.owner = owner  # which a save calls back
        self.pid = os.getpid()
        self.earlier_error = getattr(sys, "last_value", None)
        self.earlier_handler = None
        if threading.current_thread() is threading.main_thread():
            self.earlier_handler = signal.signal(signal.SIGTERM, self.on_sigterm)
        atexit.register(self.on_exit)
        shield_forks_from_torchrun()

    def on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self.pid:  # a fork, such as a pool's worker, which must end as it would have
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        self.session.request_stop()
        signal.signal(
            signal.SIGCHLD, signal.SIG_DFL
        )  # a DataLoader's would raise at a worker that got it too
        if callable(self.earlier_handler):
            self.earlier_handler(number, frame)

    def leave(self) -> None:
        atexit.unregister(self.on_exit)
        if (
            signal.getsignal(signal.SIGTERM) == self.on_sigterm
            and threading.current_thread() is threading.main_thread()
        ):
            signal.signal(signal.SIGTERM, self.earlier_handler)

    def on_exit(self) -> None:
        if os.getpid() != self.pid:
            return
        if getattr(sys, "last_value", None) is not self.earlier_error and not hasattr(sys, "ps1"):
            return

        def give_up(_number: int, _frame: FrameType | None) -> None:
            raise Error("the other ranks have not ended")

        try:
            signal.signal(signal.SIGALRM, give_up)
            signal.alarm(SECONDS_FOR_OTHERS_TO_EXIT)
            meet_at("finish")
            signal.alarm(0)
            self.session.finish()
        except (Error, KeyboardInterrupt) as error:
            signal.alarm(0)
            print(f"warning: the last step is not saved, so call finish() after it: {error}", file=sys.stderr)
