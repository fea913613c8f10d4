"""Finds a module's layers, and deals them to pipeline stages."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from torch import nn

from . import _C
from .errors import UsageError

Layers = str | type | Sequence[str | type]
"""The names of modules or of lists of them, as in `named_modules`, or their classes."""

Named = dict[str, nn.Module]


def has_state(module: nn.Module) -> bool:
    return any(True for _ in (*module.parameters(), *module.buffers()))


def children_of(name: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for own, child in module.named_children():
        if has_state(child):
            yield f"{name}.{own}".lstrip("."), child


def members_of(name: str, container: nn.Module) -> Named:
    """A list within a list is never called, so its members count instead."""
    members: Named = {}
    for inner, child in children_of(name, container):
        is_called = not isinstance(child, (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict))
        members |= {inner: child} if is_called else members_of(inner, child)
    return members


def lists_of_layers(name: str, module: nn.Module) -> list[Named]:
    """The outermost containers in which some class comes more than once."""
    if isinstance(module, (nn.ModuleList, nn.ModuleDict, nn.Sequential)):
        members = members_of(name, module)
        if len({type(member) for member in members.values()}) < len(members):
            return [members]
    return [found for inner, child in children_of(name, module) for found in lists_of_layers(inner, child)]


def named_layers(model: nn.Module, wanted: Layers) -> Named:
    modules = dict(model.named_modules())
    layers: Named = {}
    for each in [wanted] if isinstance(wanted, (str, type)) else wanted:
        if isinstance(each, type):
            found = {name: module for name, module in modules.items() if name and isinstance(module, each)}
        elif isinstance(modules.get(each), (nn.ModuleList, nn.ModuleDict, nn.Sequential)):
            found = members_of(each, modules[each])
        else:
            found = {each: modules[each]} if each and each in modules else {}
        if not found:
            raise UsageError(
                f"layers: the model has no {each!r}. Give a class, or a name from named_modules()"
            )
        layers |= found
    if all(isinstance(each, type) for each in ([wanted] if isinstance(wanted, (str, type)) else wanted)):
        layers = {name: module for name, module in modules.items() if name in layers}
    return {
        name: layer for name, layer in layers.items() if not any(name.startswith(f"{n}.") for n in layers)
    }


def find_layers(model: nn.Module, wanted: Layers | None, is_pipeline: bool) -> Named:
    """A pipeline takes the largest list only, since nothing tells in which order several are called."""
    if wanted is not None:
        return named_layers(model, wanted)
    lists = lists_of_layers("", model)
    if not lists and isinstance(model, nn.Sequential):
        return members_of("", model)
    if is_pipeline and lists:
        return max(lists, key=lambda found: sum(p.numel() for m in found.values() for p in m.parameters()))
    return {name: layer for found in lists for name, layer in found.items()}


def layers_by_stage(layers: Collection[str], stages: int) -> list[list[str]]:
    return [list(layers)[slice(*_C.share_of(len(layers), stages, stage))] for stage in range(stages)]


def owners_of(model: nn.Module, layers: Named) -> dict[int, str]:
    """By the `id` of each parameter and buffer, its layer. That is "" if it is outside them, or is shared."""
    owners: dict[int, str] = {}
    names = {id(layer): name for name, layer in layers.items()}

    def visit(module: Any, owner: str) -> None:
        owner = names.get(id(module), owner)
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            owners[id(tensor)] = owner if owners.get(id(tensor), owner) == owner else ""
        for child in module.children():
            visit(child, owner)

    visit(model, "")
    return owners


def replace_forward(layer: nn.Module, forward: Callable[..., Any], undo: ExitStack) -> None:
    own = vars(layer).get("forward")
    undo.callback(lambda: setattr(layer, "forward", own) if own else delattr(layer, "forward"))
    layer.forward = forward
