"""Finds what a user's module or script does that would otherwise be trained wrongly without a word."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from .batches import transformers_model_in
from .errors import UsageError


def objection_to(parameter: nn.Parameter) -> str:
    if nn.parameter.is_lazy(parameter):
        return "has no shape yet. Call the model once first"
    if parameter.is_meta:
        return "is on the meta device. Give the model its weights first, on the CPU"
    if parameter.is_complex():
        return "is complex, which the optimizer does not take"
    if type(parameter) is not nn.Parameter:
        return f"is a {type(parameter).__name__}. Give the trainer a plain model"
    if parameter._post_accumulate_grad_hooks:
        return "has a hook for after its gradient, which the trainer would replace"
    return ""


def check_module(model: nn.Module, stages: int) -> None:
    for name, each in model.named_parameters():
        if objection := objection_to(each):
            raise UsageError(f"the parameter {name} {objection}")
    if isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
        raise UsageError(f"the trainer takes the place of {type(model).__name__}. Give it the plain model")
    inner = transformers_model_in(model)
    if stages > 1 and inner is not None and getattr(inner.config, "output_router_logits", False):
        raise UsageError("output_router_logits needs all layers' routers, and a stage has only its own")


class Mark(NamedTuple):
    storage: int
    version: int
    is_trained: bool

    @staticmethod
    def of(parameter: nn.Parameter) -> "Mark":
        with torch._C.DisableTorchFunctionSubclass():
            return Mark(parameter.untyped_storage()._cdata, parameter._version, parameter.requires_grad)


class WeightWatch:
    """The optimizer has the weights now, and would ignore or undo what is done to them from outside."""

    def __init__(self, model: nn.Module, own: dict[str, nn.Parameter]) -> None:
        self.model = model
        self.own = own
        self.names = set(dict(model.named_parameters()))
        self.marks = {name: Mark.of(each) for name, each in own.items()}

    def accept_values(self) -> None:
        for name, each in self.own.items():
            self.marks[name] = self.marks[name]._replace(version=Mark.of(each).version)

    def change_of(self, name: str, now: nn.Parameter | None) -> str:
        if name not in self.names:
            return "was added"
        if name not in self.own:
            return ""
        if now is not self.own[name]:
            return "was replaced"
        before, mark = self.marks[name], Mark.of(now)
        if mark.storage != before.storage:
            return "was moved or converted"
        if mark.version != before.version:
            return "was changed outside of gathered()"
        if mark.is_trained and not before.is_trained:
            return "was unfrozen"
        return "got a hook for after its gradient" if self.own[name]._post_accumulate_grad_hooks else ""

    def check(self) -> None:
        now = dict(self.model.named_parameters())
        for name in sorted(now.keys() | self.own.keys()):
            if change := self.change_of(name, now.get(name)):
                raise UsageError(
                    f"the parameter {name} {change} after the trainer's setup. Do that before it"
                )


def uses_of_parameters(result: torch.Tensor) -> Counter[int]:
    """By the `id` of each, how many operations behind `result` take it."""
    uses: Counter[int] = Counter()
    waiting = [result.grad_fn] if result.grad_fn else []
    seen = {None, *waiting}
    while waiting:
        for node, _ in waiting.pop().next_functions:
            if hasattr(node, "variable"):
                uses[id(node.variable)] += 1
            elif node not in seen:
                seen.add(node)
                waiting.append(node)
    return uses


@contextlib.contextmanager
def watching_cuts(layers: dict[str, nn.Module]) -> Iterator[list[torch.Tensor]]:
    """Around a forward pass, whose result goes into the list. A rank has a part of a cut layer's weight, and
    a part of each gradient, so the model must look at neither."""
    calls: Counter[int] = Counter()

    def refuse(_gradient: torch.Tensor) -> None:
        raise UsageError(
            "the model takes a gradient within its forward pass, which ModelSharding would split"
        )

    def count(layer: nn.Module, _inputs: Any, output: torch.Tensor) -> None:
        calls[id(layer)] += 1
        if output.requires_grad:
            hooks.enter_context(output.register_hook(refuse))

    results: list[torch.Tensor] = []
    with contextlib.ExitStack() as hooks:
        for layer in layers.values():
            hooks.enter_context(layer.register_forward_hook(count))
        yield results
    uses = uses_of_parameters(results[0]) if layers else Counter()
    for name, layer in layers.items():
        if uses[id(layer.weight)] > calls[id(layer)]:
            raise UsageError(
                f"{name}.weight is used outside of its layer, and ModelSharding leaves a rank only a part "
                "of it"
            )


def check_unpoisoned(results: dict[str, torch.Tensor], received: torch.Tensor | None) -> None:
    """On a later pipeline stage, what the layers of earlier ones return is NaN, but for the last one's."""
    for name, result in results.items() if received is not None and received.isfinite().all() else []:
        if result.isnan().any():
            raise UsageError(
                f"{name} became NaN on a pipeline stage. Only the output of the layer before it reaches a "
                "stage, so the "
                "model must not use earlier ones, as in x = x + layer(x). Move that into the layer, or use "
                "ZeRO stage 3"
            )
