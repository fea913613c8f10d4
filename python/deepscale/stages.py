"""Runs one pipeline stage of a module, without rewriting its `forward`.

Every stage runs that from the top, so it has the masks and the positions that its layers take. The layer
before its first returns what the earlier stage sent, and those before that return NaN in the same form. After
its last layer the call is cut short.
"""

import functools
import math
import pickle
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from .errors import UsageError
from .layers import replace_forward

LENGTH_BYTES = 4


@dataclass(frozen=True)
class Slot:
    shape: tuple[int, ...]
    dtype: torch.dtype


def pack(output: Any, device: torch.device) -> torch.Tensor:
    """One tensor that gradients pass through: the floats, a pickle of all else, and that one's length."""
    floats = []

    def take(tensor: torch.Tensor) -> Any:
        if not tensor.is_floating_point():
            return tensor.cpu().clone()
        floats.append(tensor.reshape(-1))
        return Slot(tuple(tensor.shape), tensor.dtype)

    form = pickle.dumps(pytree.tree_map_only(torch.Tensor, take, output))
    tail = bytearray(form + len(form).to_bytes(LENGTH_BYTES, "little"))
    # Every type of float holds a byte exactly.
    dtype = floats[0].dtype if floats else torch.float32
    return torch.cat([*floats, torch.frombuffer(tail, dtype=torch.uint8).to(device, dtype)])


def unpack(packed: torch.Tensor) -> Any:
    def bytes_in(part: torch.Tensor) -> bytes:
        return bytes(part.detach().to("cpu", torch.uint8).tolist())

    length = int.from_bytes(bytes_in(packed[-LENGTH_BYTES:]), "little")
    form = pickle.loads(bytes_in(packed[-LENGTH_BYTES - length : -LENGTH_BYTES]))
    sizes = [math.prod(leaf.shape) for leaf in pytree.tree_leaves(form) if isinstance(leaf, Slot)]
    floats = iter(packed.split([*sizes, length + LENGTH_BYTES]))

    def fill(leaf: Any) -> Any:
        if isinstance(leaf, Slot):
            return next(floats).view(leaf.shape).to(leaf.dtype, copy=True)  # the model may change it in place
        return leaf.to(packed.device) if isinstance(leaf, torch.Tensor) else leaf

    return pytree.tree_map(fill, form)


def poisoned(tensor: torch.Tensor) -> torch.Tensor:
    return torch.full_like(tensor, math.nan) if tensor.is_floating_point() else tensor


class StageEnd(BaseException):
    """Not an Exception, which the model's own code might catch."""

    def __init__(self, output: Any) -> None:
        self.output = output


class Stage:
    def __init__(self, layers: dict[str, nn.Module], own: range, undo: ExitStack) -> None:
        self.names = list(layers)
        self.own = own
        self.next: int | None = None  # None outside of a pass
        self.received: Any = None
        self.stand_in: Any = None
        for index, layer in enumerate(layers.values()):
            undo.enter_context(
                layer.register_forward_pre_hook(functools.partial(self.count, index), prepend=True)
            )
            if index not in own:
                replace_forward(layer, functools.partial(self.skip, index), undo)
            elif index == own[-1] and not self.is_last:
                undo.enter_context(layer.register_forward_hook(self.end))

    @property
    def is_last(self) -> bool:
        return self.own.stop == len(self.names)

    def count(self, index: int, _layer: nn.Module, _args: Any) -> None:
        if self.next is None:  # a layer of this stage may be recomputed
            if index not in self.own:
                raise UsageError("this rank has one stage of the model. Use train_step or forward_pipeline")
        elif index != self.next:
            raise UsageError(
                f"a pipeline needs the model to call each layer once and in order, and it called "
                f"{self.names[index]} out of turn. Name the layers in their order, or use ZeRO stage 3"
            )
        else:
            self.next += 1

    def skip(self, index: int, *_args: Any, **_kwargs: Any) -> Any:
        if index + 1 == self.own.start:
            return self.received
        if self.stand_in is None:
            self.stand_in = pytree.tree_map_only(torch.Tensor, poisoned, self.received)
        return self.stand_in

    def end(self, _layer: nn.Module, _args: Any, output: Any) -> None:
        if self.next is not None:
            raise StageEnd(output)

    def run(self, call: Callable[[], Any], received: torch.Tensor | None) -> Any:
        """Returns the model's output on the last stage, and on the others that of their last layer."""
        self.next, self.received = 0, None if received is None else unpack(received)
        try:
            output = call()
            if self.next < len(self.names):
                raise UsageError(
                    f"a pipeline needs the model to call each layer, and it left out {self.names[self.next]}"
                )
            return output
        except StageEnd as end:
            return end.output
        finally:
            self.next = self.received = self.stand_in = None
