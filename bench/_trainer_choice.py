"""Which part of the trainer's benchmark to run, from the BENCH_ variables."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ._trainer_ranks import Contestant
from ._trainer_work import MODELS, Llama

_ROWS = ["speed", "memory", "link", "pause", "resume", "python"]
_OURS = [Contestant("ours", zero) for zero in range(4)]
_EAGER = [Contestant("ddp"), Contestant("fsdp2"), *(Contestant("deepspeed", zero) for zero in (1, 2, 3))]
_ALL = [*_OURS, *_EAGER, *(replace(each, compiled=True) for each in _EAGER)]
_USUAL_PEERS = [name + how for name in ("ddp", "fsdp2", "deepspeed-zero1") for how in ("", "-compiled")]
_USUAL = {1: ["ours-zero0", *_USUAL_PEERS], 2: ["ours-zero0", "ours-zero1", "ours-zero3", *_USUAL_PEERS]}


@dataclass(frozen=True)
class Choice:
    models: list[Llama]
    ranks: list[int]
    rows: list[str]
    names: list[str]  # of contestants or their kinds, or "all"
    steps: int  # timed steps of a contender, saves, and starts of the leanest
    resumes: int

    def contestants(self, ranks: int, kind: str) -> list[Contestant]:
        usual = _USUAL[ranks] if kind in self.names else []
        return [
            each
            for each in _ALL
            if each.kind == kind and ("all" in self.names or str(each) in self.names + usual)
        ]


def _some_of(variable: str, allowed: Iterable[str], default: str) -> list[str]:
    words, known = (os.environ.get(variable) or default).split(","), list(allowed)
    for word in words:
        if word not in known:
            sys.exit(
                f"{variable}: there is no {word!r}. Choose, with commas between, from {', '.join(known)}"
            )
    return words


def _count(variable: str, default: int, most: int = 20) -> int:
    text = os.environ.get(variable) or str(default)
    if not (text.isdecimal() and 1 <= int(text) <= most):
        sys.exit(f"{variable} must be a number from 1 to {most}, not {text!r}")
    return int(text)


def choice_from_variables() -> Choice:
    """Exits with a message if one is faulty."""
    names = ["all", "ours", "eager", "compiled", *map(str, _ALL)]
    models = [MODELS[name] for name in _some_of("BENCH_MODELS", MODELS, "30M,135M")]
    choice = Choice(
        models=[replace(each, sequence=_count("BENCH_SEQUENCE", each.sequence, 2048)) for each in models],
        ranks=[int(word) for word in _some_of("BENCH_RANKS", "12", "1,2")],
        rows=_some_of("BENCH_ROWS", _ROWS, ",".join(_ROWS)),
        names=_some_of("BENCH_CONTESTANTS", names, "ours,eager,compiled"),
        steps=_count("BENCH_STEPS", 3),
        resumes=_count("BENCH_RESUMES", 3),
    )
    if set(choice.rows) <= {"link", "python"} and 2 not in choice.ranks:
        sys.exit(f"BENCH_ROWS={choice.rows[0]} measures nothing on one rank. Set BENCH_RANKS=2")
    return choice
