"""deepscale tokenize beside datasets.map on the same cores, and its memory as the input grows."""

import itertools
import json
import os
import random
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from . import _peers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LENGTH = 2048
_MOST_GROWTH = 1.1


@dataclass
class _Cost:
    seconds: float
    peak_bytes: int  # of all its processes together, with what they share counted once
    output: str


def _passages() -> Iterator[str]:
    """The sentences of Python's own documentation. Each gets a word that is new, as a name or a number is."""
    source = Path(sysconfig.get_path("stdlib"), "pydoc_data/topics.py").read_text()
    sentences = [each for each in re.split(r"(?<=\.) ", " ".join(source.split())) if len(each) < 400]
    chance = random.Random(0)
    while True:
        chosen = chance.choices(sentences, k=chance.randint(1, 8))
        yield " ".join(f"{''.join(chance.choices('aeioubdklmnrst', k=7)).title()}: {each}" for each in chosen)


def _write(path: Path, kind: str, megabytes: float) -> Path:
    passages, chance = _passages(), random.Random(1)
    with path.open("w") as file:
        written = 0
        while written < megabytes * 1e6:
            turns = list(itertools.islice(passages, 2 * chance.choice([1, 1, 2, 3])))
            messages = [
                {"role": ("user", "assistant")[i % 2], "content": turn} for i, turn in enumerate(turns)
            ]
            record = {"messages": messages} if kind == "chats" else {"text": "\n\n".join(turns)}
            written += file.write(
                "".join(turns).replace(" ", "") if kind == "line" else json.dumps(record) + "\n"
            )
    return path


def _resident_bytes(pid: int) -> int:
    try:
        own = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # it has ended
        return 0
    return (1024 * int(own[1]) if own else 0) + sum(_resident_bytes(int(child)) for child in children)


def _cost_of(command: list[str | Path], variables: dict[str, str] | None = None) -> _Cost:
    began, peak = time.monotonic(), 0
    with (
        tempfile.TemporaryFile("w+") as said,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=said, text=True, env=variables) as process,
    ):
        while True:
            try:
                output = process.communicate(timeout=0.5)[0]
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, _resident_bytes(process.pid))
        said.seek(0)
        if process.returncode != 0:
            sys.exit(said.read())
    return _Cost(time.monotonic() - began, peak, output)


def compare(megabytes: float = 100, more_megabytes: float = 1000, model: str = MODEL) -> bool:
    """Prints the figures, and returns whether we are as fast as datasets, in memory that does not grow."""
    cores = len(os.sched_getaffinity(0))
    folder = snapshot_download(model, allow_patterns=["*.json", "*.jinja"], ignore_patterns=["*/*"])
    peer, is_met = _peers.environment(), True
    with tempfile.TemporaryDirectory(dir=os.environ["DEEPSCALE_CACHE"]) as name:
        work = Path(name)

        def ours(file: Path) -> _Cost:
            return _cost_of(
                [
                    "deepscale",
                    "tokenize",
                    file,
                    "--model",
                    folder,
                    f"--sequence-length={_LENGTH}",
                    "-o",
                    work / "out.npy",
                ]
            )

        print(
            f"{model}'s tokenizer on {cores} cores. "
            "The seconds are those of a whole process, from JSON Lines to its files."
        )
        for kind in ("texts", "chats"):
            file = _write(work / f"{kind}.jsonl", kind, megabytes)
            own = ours(file)
            other = _cost_of(
                [
                    sys.executable,
                    Path(__file__).with_name("_tokenizing_peer.py"),
                    file,
                    folder,
                    str(cores),
                    work / "cache",
                ],
                peer,
            )
            print(
                f"{megabytes:g} MB of {kind}: {own.seconds:.1f} s in {own.peak_bytes / 1e6:.0f} MB; "
                f"datasets {other.seconds:.1f} s "
                f"({float(other.output):.1f} s of it in map) in {other.peak_bytes / 1e6:.0f} MB"
            )
            is_met &= own.seconds <= other.seconds
        larger = ours(_write(work / "chats.jsonl", "chats", more_megabytes))
        print(f"{more_megabytes:g} MB of chats: {larger.seconds:.1f} s in {larger.peak_bytes / 1e6:.0f} MB")
        line = ours(_write(work / "line.txt", "line", min(megabytes, 9)))
        print(
            f"{min(megabytes, 9):g} MB on one line without a space: "
            f"{line.seconds:.1f} s in {line.peak_bytes / 1e6:.0f} MB"
        )
    return (
        is_met
        and larger.peak_bytes <= _MOST_GROWTH * own.peak_bytes
        and line.peak_bytes <= 2 * own.peak_bytes
    )


def main() -> int:
    return 0 if compare() else 1
