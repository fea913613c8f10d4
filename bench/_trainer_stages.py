"""The Python package beside DDP, FSDP2 and DeepSpeed at each ZeRO stage, all on transformers' own Llama."""

import math
from collections.abc import Callable, Iterator
from statistics import median

from ._trainer_figures import Verdict
from ._trainer_ranks import Contestant, Ranks

# FSDP2 is at stage 2 where it keeps the parameters from the forward pass to the backward pass.
_PEERS = {
    0: [Contestant("ddp"), Contestant("deepspeed", 0)],
    1: [Contestant("deepspeed", 1)],
    2: [Contestant("deepspeed", 2), Contestant("fsdp2", 2)],
    3: [Contestant("deepspeed", 3), Contestant("fsdp2")],
}


def _duel(ours: Ranks, theirs: Ranks, steps: int) -> list[float]:
    """Our speed over theirs, in each pair of steps. Each goes first in turn."""
    ratios = []
    for number in range(steps):
        seconds = {each: each.advance().seconds for each in (ours, theirs)[:: -1 if number % 2 else 1]}
        ratios.append(seconds[theirs] / seconds[ours])
    return ratios


def compare_stages(start: Callable[[Contestant, str], Ranks], steps: int) -> Iterator[Verdict]:
    for stage, peers in _PEERS.items():
        speeds, memories = [], []
        for peer in peers:
            # Anew for each peer, so that both peaks are over as many steps.
            with start(Contestant("python", stage), f"python-against-{peer}") as ours:
                ours.advance(2)
                with start(peer, f"against-{peer}") as theirs:
                    theirs.advance(2)
                    ratios = _duel(ours, theirs, steps)
                    peaks = [each.peak_resident_bytes() / 2**20 for each in (ours, theirs)]
            if not math.isclose(ours.steps[1].loss, theirs.steps[1].loss, rel_tol=1e-3):
                yield f"{ours.contestant} did other work than {peer}", False
            speeds.append(median(ratios))
            memories.append(peaks[0] / peaks[1])
            print(
                f"  {ours.contestant} against {peer!s:<18}{speeds[-1]:.2f} times the speed "
                f"({min(ratios):.2f} to {max(ratios):.2f}), {peaks[0]:.0f} against {peaks[1]:.0f} MiB",
                flush=True,
            )
        text = f"Python at stage {stage}: speed {min(speeds):.2f} (1), memory {max(memories):.2f} (1)"
        yield text, min(speeds) >= 1 and max(memories) <= 1
