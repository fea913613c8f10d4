"""What the trainer's benchmark has measured in one case: as a table, and held against the targets."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median

from ._trainer_ranks import Contestant, Step
from ._trainer_work import Llama

Samples = dict[Contestant, list[float]]
Verdict = tuple[str, bool]  # the figure with its target in brackets, and whether that is met


def _samples() -> Samples:
    return defaultdict(list)


@dataclass
class Figures:
    model: Llama
    matrix_rates: list[float] = field(default_factory=list)  # operations a second
    step: Samples = field(default_factory=_samples)  # seconds, as are the next four
    limited_step: Samples = field(default_factory=_samples)
    pause: Samples = field(default_factory=_samples)
    resume: Samples = field(default_factory=_samples)
    resume_without_step: Samples = field(default_factory=_samples)
    memory: Samples = field(default_factory=_samples)  # bytes
    first_steps: dict[Contestant, list[Step]] = field(default_factory=dict)
    parameters: dict[Contestant, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def best(samples: Mapping[Contestant, list[float]], *kinds: str) -> Contestant | None:
    """The one of those kinds with the lowest median."""
    return min(
        (each for each in samples if each.kind in kinds), key=lambda c: median(samples[c]), default=None
    )


def _spread(values: list[float], digits: int) -> str:
    low, middle, high = (f"{value:.{digits}f}" for value in (min(values), median(values), max(values)))
    return f"{middle:>8}" + (f"  ({low} to {high}, {len(values)} times)" if values[1:] else "")


def table(figures: Figures) -> Iterator[str]:
    def speeds(samples: Samples) -> Samples:
        return {who: [figures.model.step_tokens / each for each in times] for who, times in samples.items()}

    mebibytes = {who: [each / 2**20 for each in peaks] for who, peaks in figures.memory.items()}
    if figures.matrix_rates:
        yield f"  {'matrix products, GFLOPS':<66}{_spread([each / 1e9 for each in figures.matrix_rates], 0)}"
    for title, samples, digits in (
        ("tokens a second", speeds(figures.step), 1),
        ("tokens a second on the limited link", speeds(figures.limited_step), 1),
        ("peak resident MiB of a rank", mebibytes, 0),
        ("seconds paused by a checkpoint", figures.pause, 3),
        ("seconds to the end of a resumed step", figures.resume, 2),
        ("seconds to its beginning", figures.resume_without_step, 2),
    ):
        for number, (who, values) in enumerate(samples.items()):
            yield f"  {'' if number else title:<40}{who!s:<26}{_spread(values, digits)}"
    for number, (who, (first, second)) in enumerate(figures.first_steps.items()):
        title = "" if number else "two losses, the first gradient's norm"
        yield f"  {title:<40}{who!s:<26}{first.loss:8.4f}{second.loss:9.4f}{first.gradient_norm:9.4f}"
    yield from (f"  {note}" for note in figures.notes)


def _ratio(samples: Samples, *kinds: str) -> tuple[float, str] | None:
    """Our lowest median over the lowest of those kinds, and whose they are."""
    ours, peer = best(samples, "ours"), best(samples, *kinds)
    if ours is None or peer is None:
        return None
    return median(samples[ours]) / median(samples[peer]), f"{ours} against {peer}"


def _speed(figures: Figures) -> Iterator[Verdict]:
    if (ours := best(figures.step, "ours")) is None:
        return
    speed = figures.model.step_tokens / median(figures.step[ours])
    share = speed * figures.model.flops_per_token() / median(figures.matrix_rates)
    text = f"{speed:.0f} tokens/s, {share:.0%} of the matrix rate"
    if eager := _ratio(figures.step, "eager"):
        is_met = 1 / eager[0] >= 1.3 or share >= 0.9
        yield f"{text}, {1 / eager[0]:.2f} times, {eager[1]} (90%, or 1.3)", is_met
    else:
        yield f"{text}, {ours} (not judged without an eager peer)", True
    if compiled := _ratio(figures.step, "compiled"):
        yield f"speed {1 / compiled[0]:.2f} times, {compiled[1]} (over 1)", compiled[0] < 1


def _different_work(figures: Figures) -> Iterator[Verdict]:
    work = {
        who: [first.loss, second.loss, first.gradient_norm]
        for who, (first, second) in figures.first_steps.items()
    }
    for who, values in work.items():
        pairs = zip(values, next(iter(work.values())), strict=True)
        is_close = all(math.isclose(value, reference, rel_tol=1e-3) for value, reference in pairs)
        if not is_close or figures.parameters[who] != figures.model.parameters():
            yield f"{who} did other work than {next(iter(work))}", False


def verdicts(figures: Figures, rows: list[str]) -> Iterator[Verdict]:
    """Leaves out a target for which one side did not run."""
    yield from _different_work(figures)
    if "speed" in rows:
        yield from _speed(figures)
    if "memory" in rows and (memory := _ratio(figures.memory, "eager", "compiled")):
        yield f"memory {memory[0]:.2f}, {memory[1]} (0.6)", memory[0] <= 0.6
    if (resume := _ratio(figures.resume, "eager")) and (idle := _ratio(figures.resume_without_step, "eager")):
        text = (
            f"resumed {1 / resume[0]:.1f} times sooner, {1 / idle[0]:.1f} without the step, {resume[1]} (5)"
        )
        yield text, 1 / resume[0] >= 5
    if pause := _ratio(figures.pause, "eager"):
        yield f"pause {pause[0]:.2f}, {pause[1]} (1)", pause[0] <= 1
    for who, limited in figures.limited_step.items():
        kept = median(figures.step[who]) / median(limited)
        yield f"{kept:.0%} of the speed on the limited link, {who} (85%)", kept >= 0.85
