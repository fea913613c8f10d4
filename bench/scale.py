"""How the trainer's own code grows with its ranks, and what virtual stages do to a pipeline's bubble.

The ranks are threads of one process, eight to a node, with no model. They meet over loopback, reduce a step's
figures, and save a checkpoint with the tensors of Llama 3.1 405B under tensor 8 and pipeline 16. Each tensor
has only a few elements, and the files are in memory, so that what is measured is the bookkeeping. Then 32 of
them load it. The sizes are a factor of four apart, and the largest is the most that the limit on descriptors
allows. The last column continues the growth between the two largest to 16,384 ranks.

All ranks share this machine's cores, so processor time for each rank says more than the elapsed time does.
Bytes are those on the wire, with TCP's headers.

The pipeline has four stages of four layers, which sleep for 10 ms forward and 20 ms backward. Interleaved,
each has two virtual stages. All of a step that is not sleep counts as bubble.
"""

import itertools
import json
import math
import resource
import tempfile
from statistics import mean, median
from typing import Any

from cluster.errors import run
from cluster.paths import CHECKOUT

from ._fabric import run_confined

_PROGRAM = "deepscale-light-ranks"
_FULL_SIZE = 16_384
_DESCRIPTORS_OF_A_RANK = 4.5
_STAGES = 4


def _measure(*arguments: object) -> Any:
    return json.loads(run(CHECKOUT / "build/tests/bin" / _PROGRAM, *map(str, arguments)))


def _limits(ranks: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        found = _measure("limits", ranks, f"{folder}/run")
    meeting, reducing, saving = (
        {key: after[key] - before[key] for key in after}
        for before, after in itertools.pairwise(found["usage"])
    )
    reductions = found["reductions"]
    figures = {
        "rendezvous: seconds": meeting["seconds"],
        "  processor ms for each rank": 1e3 * meeting["processorSeconds"] / ranks,
        "  sockets for each rank": meeting["sockets"] / ranks,
        "  bytes for each rank": meeting["bytes"] / ranks,
        "a step's reduction: ms": 1e3 * reducing["seconds"] / reductions,
        "  processor us for each rank": 1e6 * reducing["processorSeconds"] / reductions / ranks,
        "  bytes for each rank ": reducing["bytes"] / reductions / ranks,
        "  hops in a row": 2 * found["depth"],
        "a save: seconds": saving["seconds"],
        "  processor ms for each rank ": 1e3 * saving["processorSeconds"] / ranks,
        "  kB sent by each rank": saving["bytes"] / ranks / 1e3,
        "  kB of manifest": found["manifestBytes"] / 1e3,
    }
    for key, title in (
        ("sameLayout", "in the same layout"),
        ("quarterOfTheRanks", "on a quarter of the ranks"),
    ):
        loads = found[key]
        figures[f"a load {title}: ms"] = 1e3 * median(each["seconds"] for each in loads)
        figures[f"  shards opened {title}"] = max(each["shards"] for each in loads)
        figures[f"  kB read of them {title}"] = mean(each["bytes"] for each in loads) / 1e3
    return figures


def _show_limits() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    largest = min(_FULL_SIZE, 2 ** int(math.log2(most / _DESCRIPTORS_OF_A_RANK)))
    sizes = [size for size in (largest // 16, largest // 4, largest) if size >= 256]
    if len(sizes) < 3:
        raise SystemExit(f"./dev bench scale: a process may open {most} files. Raise that to 20,000")
    columns = [_limits(size) for size in sizes]
    print(f"{'ranks':<46}" + "".join(f"{size:>10,}" for size in [*sizes, _FULL_SIZE]))
    for title in columns[0]:
        values = [column[title] for column in columns]
        values.append(values[2] * (values[2] / values[1]) ** math.log(_FULL_SIZE / largest, 4))
        print(f"{title:<46}" + "".join(f"{value:>10,.{2 if value < 100 else 0}f}" for value in values))


def _bubble(virtual_stages: int, micro_batches: int) -> tuple[float, float]:
    """The seconds of a step in which a stage does not compute, and their share of it."""
    steps = _measure("bubble", _STAGES, virtual_stages, micro_batches)
    idle = median(step["seconds"] - step["busySeconds"] for step in steps)
    return idle, idle / median(step["seconds"] for step in steps)


def _report() -> int:
    run("ip", "link", "set", "lo", "up")
    run("mount", "-t", "tmpfs", "bench", "/dev/shm")
    _show_limits()
    ratios = []
    for micro_batches in (13, 16):
        plain, interleaved = (_bubble(count, micro_batches) for count in (1, 2))
        ratios.append(interleaved[0] / plain[0])
        print(f"the bubble with {micro_batches} micro-batches: {plain[0]:.3f} s, {plain[1]:.1%} of a step")
        print(f"  interleaved: {interleaved[0]:.3f} s, {interleaved[1]:.1%}; {ratios[-1]:.2f} as long (0.6)")
    return int(max(ratios) > 0.6)


def main() -> int:
    run("cmake", "--build", CHECKOUT / "build", "--target", _PROGRAM)
    return run_confined(_report)
