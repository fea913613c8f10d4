"""Settings of the optimizer, and the checks of arguments."""

import math
import numbers
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from .errors import UsageError

Precision = Literal["fp32", "bf16", "fp16"]


def check_count(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        bounds = f"from {least}" + (f" to {most}" if most < 2**31 - 1 else "")
        raise UsageError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def check_number(name: str, value: object, least: float = 0, below: float = math.inf) -> None:
    if not isinstance(value, numbers.Real) or not least <= float(value) < below:
        bounds = f"from {least:g}" + (f" and below {below:g}" if below < math.inf else "")
        raise UsageError(f"{name} must be a number {bounds}, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


@dataclass(frozen=True)
class AdamW:
    """The settings of the optimizer, with the defaults of `torch.optim.AdamW`.

    With `decay_vectors=False`, biases and the gains of norms take no weight decay. A `max_grad_norm` of 0
    turns clipping off. The rate rises over `warmup_steps`, and a decaying `schedule` falls to `min_lr` over
    the trainer's `steps`.
    """

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.01
    decay_vectors: bool = True
    max_grad_norm: float = 0.0
    schedule: Literal["constant", "linear", "cosine", "wsd"] = "constant"
    warmup_steps: int = 0
    min_lr: float = 0.0

    def __post_init__(self) -> None:
        for name in ("lr", "eps", "weight_decay", "max_grad_norm", "min_lr"):
            check_number(name, getattr(self, name))
        if not isinstance(self.betas, (tuple, list)) or len(self.betas) != 2:
            raise UsageError(f"betas must be two numbers, not {self.betas!r}")
        for beta in self.betas:
            check_number("each of betas", beta, below=1)
        if self.min_lr > self.lr:
            raise UsageError(f"min_lr {self.min_lr:g} is above lr {self.lr:g}")
        check_choice("schedule", self.schedule, ("constant", "linear", "cosine", "wsd"))
        check_count("warmup_steps", self.warmup_steps, least=0)


@dataclass(frozen=True)
class GradientScaling:
    """The loss scale of fp16. It grows after `growth_interval` good steps, and backs off at an overflow.

    A step that overflows is skipped. Give it to a trainer as `gradient_scaling`.
    """

    initial_scale: float = 65536.0
    growth_factor: float = 2.0
    backoff_factor: float = 0.5
    growth_interval: int = 2000

    def __post_init__(self) -> None:
        check_number("initial_scale", self.initial_scale, least=1)
        check_number("growth_factor", self.growth_factor, least=1)
        check_number("backoff_factor", self.backoff_factor, least=0.001, below=1)
        check_count("growth_interval", self.growth_interval)
