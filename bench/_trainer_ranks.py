"""Starts a contestant's ranks and lets them run a step at a time. All are timed and weighed alike."""

import itertools
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cluster.paths import CHECKOUT, folder_from_dev

from . import _tcmalloc
from ._fabric import Fabric
from ._trainer_work import CORES, Case

HOSTS = [(0, 0, 0), (0, 1, 0)]
_LONGEST_STEP_SECONDS = 900  # the first may have to compile


@dataclass(frozen=True)
class Contestant:
    system: str  # ours, python (our package), ddp, fsdp2 or deepspeed
    zero: int = 0
    compiled: bool = False

    @property
    def kind(self) -> str:
        return "ours" if self.system == "ours" else "compiled" if self.compiled else "eager"

    def __str__(self) -> str:
        stage = f"-zero{self.zero}" if self.zero or self.system not in ("ddp", "fsdp2") else ""
        return self.system + stage + ("-compiled" if self.compiled else "")

    def command(self) -> list[str]:
        if self.system == "ours":
            return ["deepscale-trainer"]
        script = str(Path(__file__).with_name("_trainer_peer.py"))
        return [sys.executable, "-P", script, self.system, self.kind]

    def variables(self) -> dict[str, str]:
        if self.system == "ours":
            return {}
        if self.system == "python":
            return {"PYTHONPATH": str(CHECKOUT / "build/python")}
        return {
            "LD_PRELOAD": str(_tcmalloc.library()),
            "TORCHINDUCTOR_CACHE_DIR": str(folder_from_dev("DEEPSCALE_CACHE") / "inductor"),
        }


@dataclass(frozen=True)
class Step:
    number: int
    time: float  # of its end
    loss: float
    gradient_norm: float
    seconds: float  # since the step before, or the start of the processes, less the time spent stopped
    own_seconds: float  # of those, what the contestant counts as the step

    @property
    def seconds_before(self) -> float:
        return self.seconds - self.own_seconds


class RanksFailed(Exception):
    def __init__(self, contestant: Contestant, cause: str) -> None:
        super().__init__(f"{contestant} could not run: {cause}")
        self.contestant = contestant


class Ranks(ExitStack):
    """They run from their start to the end of the first `advance`, and from then on only within one."""

    def __init__(
        self,
        contestant: Contestant,
        case: Case,
        fabric: Fabric,
        output: Path,
        *,
        saves: bool = False,
    ) -> None:
        super().__init__()
        self.contestant = contestant
        self.steps: list[Step] = []
        self._step_tokens = case.model.batch * case.sequence(saves)
        self._metrics, self._log = output / "metrics.jsonl", output.with_suffix(".log")
        self._earlier_lines = len(self._lines())
        self._events, events = os.pipe()
        self.callback(os.close, self._events)
        variables = os.environ | {
            "DEEPSCALE_TRAIN": json.dumps(case.train_spec(contestant.zero, saves)),
            "DEEPSCALE_OUTPUT_DIR": str(output),
            "DEEPSCALE_DEVICE": "cpu",
            "MASTER_ADDR": fabric.addresses[HOSTS[0]],
            "MASTER_PORT": str(29500 + self._events),  # no two that are alive have the same descriptor
            "GLOO_SOCKET_IFNAME": "eth0",
            "WORLD_SIZE": str(case.ranks),
            "LOCAL_RANK": "0",
            "OMP_NUM_THREADS": str(CORES // case.ranks),
            **contestant.variables(),
        }
        self._processes: list[subprocess.Popen[bytes]] = []
        self._stops: list[tuple[float, float]] = []
        self._stopped_at: float | None = None
        self._last_time = time.time()
        with self._log.open("w") as log:
            for rank, host in enumerate(HOSTS[: case.ranks]):
                own = variables | {"RANK": str(rank), "DEEPSCALE_EVENTS_FD": "" if rank else str(events)}
                command = [*fabric.on(host), *contestant.command()]
                process = subprocess.Popen(
                    command, cwd=output.parent, env=own, stdout=log, stderr=log, pass_fds=[events]
                )
                self._processes.append(self.enter_context(process))
                self.callback(process.kill)
        self.callback(os.close, events)

    def advance(self, count: int = 1) -> Step:
        """Returns the last of `count` more steps, or raises RanksFailed."""
        if self._stopped_at is not None:
            self._stops.append((self._stopped_at, time.time()))
            self._signal(signal.SIGCONT)
        first = self._earlier_lines + len(self.steps)
        self._await_lines(first + count)
        self._signal(signal.SIGSTOP)
        self._stopped_at = time.time()
        for line in map(json.loads, self._lines()[first : first + count]):
            began, self._last_time = self._last_time, line["time"]
            stopped = sum(end - start for start, end in self._stops if began <= start < line["time"])
            seconds, own_seconds = line["time"] - began, self._step_tokens / line["tokensPerSecond"]
            self.steps.append(
                Step(
                    line["step"],
                    line["time"],
                    line["loss"],
                    line["gradNorm"],
                    seconds - stopped,
                    own_seconds - stopped,
                )
            )
        return self.steps[-1]

    def peak_resident_bytes(self) -> int:
        """Of the largest rank, since its start."""
        statuses = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in self._processes)
        return 1024 * max(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses)))

    def parameters(self) -> int:
        """As the contestant has counted them."""
        return int(re.findall(r"training (\d+) parameters", self._log.read_text())[0])

    def pauses(self) -> list[float]:
        """Between the steps of ranks that save after each. The wait for the save before is left out."""
        pauses = []
        for saved, step in itertools.pairwise(self.steps):
            earlier = self._metrics.parent / f"checkpoints/step-{saved.number - 1}"  # ours, once it is whole
            waited = max(0, earlier.stat().st_ctime - saved.time) if earlier.exists() else 0
            pauses.append(step.seconds_before - waited)
        return pauses

    def _signal(self, number: int) -> None:
        for process in self._processes:
            process.send_signal(number)

    def _lines(self) -> list[str]:
        return self._metrics.read_text().split("\n")[:-1] if self._metrics.exists() else []

    def _await_lines(self, count: int) -> None:
        # It sleeps on the pipe, since polling the file would take time from the ranks.
        heard_at = time.monotonic()
        while len(self._lines()) < count:
            codes = [process.returncode for process in self._processes if process.poll() is not None]
            if codes or time.monotonic() - heard_at > _LONGEST_STEP_SECONDS:
                cause = f"a rank ended with {codes[0]}" if codes else "no step came"
                printed = " / ".join(self._log.read_text().splitlines()[-3:])
                raise RanksFailed(self.contestant, f"{cause}, after printing {printed}")
            if select.select([self._events], [], [], 1)[0]:
                os.read(self._events, 1 << 16)
                heard_at = time.monotonic()
