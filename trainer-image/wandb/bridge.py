"""Sends a job's metrics.jsonl to Weights & Biases: python3 bridge.py OUTPUT_DIR

The agent carries this source and runs it with whatever Python the image has, so it needs only wandb. It
follows the file until its standard input ends.

A run's history can only grow, so each step is sent as it was first made. Online, the server says where a
resumed run goes on. Offline there is nobody to ask: each start writes the whole run anew, and then removes
the copies that this one makes needless.
"""

from __future__ import annotations

import sys

if "" in sys.path:
    sys.path.remove("")  # the current folder is the user's, and may well have a wandb/ in it

import json
import math
import os
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

EXIT_FATAL = 78
SECONDS_TO_CONNECT_AT_THE_END = 10
LONGEST_LINE = 1 << 20
# In each offline copy that is ours. It holds the copy's first step.
MARK = "deepscale-first-step"


def parse(line: bytes) -> tuple[int, dict[str, float]] | None:
    """The step and the other numbers of a line of metrics, unless the program has sent them itself."""
    try:
        fields = json.loads(line.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or fields.get("sentToWandb") is True:
        return None
    numbers = {name: value for name, value in fields.items() if type(value) in (int, float)}
    step = numbers.pop("step", -1)
    if not 0 <= step < 2**62 or step != int(step):
        return None
    # Names that start with an underscore are W&B's own.
    numbers = {name: value for name, value in numbers.items() if name[:1] != "_" and name != "steps"}
    time = numbers.pop("time", math.nan)
    if 0 < time < 2**62:
        numbers["_timestamp"] = time
    return int(step), numbers


class Tail:
    """The whole lines of a file that grows, and that may be replaced by a longer copy or begun again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._last = b""

    def lines(self) -> Iterator[bytes]:
        if not self._path.is_file():
            return
        with self._path.open("rb") as file:
            file.seek(self._offset - len(self._last))
            if file.read(len(self._last)) != self._last:
                self._offset, self._last = file.seek(0), b""
            while (line := file.readline(LONGEST_LINE)).endswith(b"\n") or len(line) == LONGEST_LINE:
                self._offset, self._last = file.tell(), line
                yield line


def run_id(output: Path) -> str:
    """It stays with the output folder, as the checkpoints do."""
    if chosen := os.environ.get("WANDB_RUN_ID"):
        return chosen
    path = output / ".deepscale" / "wandb-run-id"
    if not path.exists() or not path.read_text().strip():
        path.parent.mkdir(exist_ok=True)
        with path.open("w") as file:
            print(secrets.token_hex(8), file=file, flush=True)
            os.fsync(file.fileno())
    return path.read_text().strip()


def is_offline() -> bool:
    return os.environ.get("WANDB_MODE") == "offline"


def start_run(wandb: Any, output: Path) -> Any:
    # Nothing but the metrics: the console, the command line and the environment may all hold secrets.
    settings = wandb.Settings(
        console="off",
        disable_git=True,
        disable_code=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    return wandb.init(
        id=run_id(output),
        resume=None if is_offline() else "allow",
        project=os.environ.get("WANDB_PROJECT") or "deepscale",
        name=os.environ.get("WANDB_NAME") or output.name,
        dir=output,
        settings=settings,
    )


def remove_earlier_copies(folder: Path, identifier: str, first_step: int) -> None:
    for mark in folder.parent.glob(f"offline-run-*/{MARK}"):
        step = mark.read_text()
        is_covered = (
            mark.parent.name.endswith(f"-{identifier}") and step.isdigit() and int(step) >= first_step
        )
        if is_covered and mark.parent != folder:
            shutil.rmtree(mark.parent, ignore_errors=True)


def watch_input(ended: threading.Event, connected: threading.Event) -> None:
    """Sets `ended`, and then does not let a server that is down hold up the end of the job."""
    while os.read(0, 1):
        pass
    ended.set()
    if not connected.wait(SECONDS_TO_CONNECT_AT_THE_END):
        print("the server does not answer, and lacks metrics. metrics.jsonl has them all", flush=True)
        os._exit(0)


def await_metrics(metrics: Path, ended: threading.Event) -> bool:
    """Whether there is anything to make a run of."""
    tail = Tail(metrics)
    is_last_round = False
    while not any(map(parse, tail.lines())):
        if is_last_round:
            return False
        is_last_round = ended.wait(1)
    return True


def follow(run: Any, metrics: Path, ended: threading.Event) -> None:
    tail = Tail(metrics)
    folder = Path(run.dir).parent
    open_step = run.step  # more lines may add to it
    stamp: dict[str, float] = {}  # its time, which those may lack
    first_step = None
    is_last_round = False
    while True:
        had_begun = first_step is not None
        for step, numbers in filter(None, map(parse, tail.lines())):
            if step < open_step:
                continue
            if first_step is None:
                first_step = step
                if run.offline:
                    (folder / MARK).write_text(str(step))
            if step > open_step:
                stamp = {}
            stamp = stamp or {name: numbers[name] for name in numbers.keys() & {"_timestamp"}}
            run.log(numbers | stamp, step=step)
            open_step = step
        if run.offline and first_step is not None and not had_begun:
            remove_earlier_copies(folder, run.id, first_step)
        if is_last_round:
            return
        is_last_round = ended.wait(1)


def prepare_environment() -> None:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ["WANDB_API_KEY"] = os.environ.get("WANDB_API_KEY", "").strip()
    if not os.access(os.path.expanduser("~"), os.W_OK):  # a pod's user often has no home
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            os.environ.setdefault(name, os.path.join(tempfile.gettempdir(), "deepscale-wandb"))
    bundled = Path(sys.prefix, "ssl", "cacert.pem")
    if bundled.exists() and not any(Path("/etc/ssl/certs").glob("*")):  # as in the trainer's image
        os.environ.setdefault("SSL_CERT_FILE", str(bundled))


def main() -> None:
    output = Path(sys.argv[1]).resolve()
    os.nice(5)
    prepare_environment()
    try:
        import wandb
    except ImportError as error:
        print(error)
        sys.exit(EXIT_FATAL)
    ended, connected = threading.Event(), threading.Event()
    if is_offline():
        connected.set()
    threading.Thread(target=watch_input, args=(ended, connected), daemon=True).start()
    if not await_metrics(output / "metrics.jsonl", ended):
        return
    try:
        run = start_run(wandb, output)
    except wandb.Error as error:
        sys.exit(str(error))
    connected.set()
    follow(run, output / "metrics.jsonl", ended)
    run.finish()


if __name__ == "__main__":
    main()
