"""Tensor parallelism for a module's `nn.Linear` layers.

Every rank of a tensor group computes all the rest alike, and has a part of its gradient. So a layer that is
cut by outputs needs no collective for its input.
"""

import re
from contextlib import ExitStack
from typing import Any, Literal

import torch
from torch import nn

from . import _C
from .layers import replace_forward

Cut = Literal["outputs", "inputs", "gathered"]
"""The first two are pairs, between which a rank has only its own channels. The last is cut by outputs, which
are then gathered, and so suits any place."""

PAIRED: dict[str, Cut] = {"colwise": "outputs", "rowwise": "inputs"}


def cut_size(layer: nn.Module, cut: Cut) -> int:
    return int(layer.in_features if cut == "inputs" else layer.out_features)


def paired_cuts(parent: nn.Module, styles: dict[str, str], shards: int) -> dict[str, Cut]:
    """For the attention or the MLP of a transformers model: all the cuts that its plan names, or none."""
    cuts = {name: PAIRED[style] for name, style in styles.items() if style in PAIRED}
    whole = {name for name, style in styles.items() if style == "replicated_with_grad_allreduce"}
    children = dict(parent.named_children())
    unit = shards * getattr(parent, "head_dim", 1)
    fits = (
        set(cuts.values()) == {"outputs", "inputs"}
        and all(name.partition(".")[0] in {*cuts, *whole} for name, _ in parent.named_parameters())
        and all(type(children.get(name)) is nn.Linear for name in cuts)
        and all(cut_size(children[name], cut) % unit == 0 for name, cut in cuts.items())
    )
    return cuts if fits else {}


def choose_cuts(model: nn.Module, shards: int) -> dict[str, Cut]:
    """By the names of the layers. One that shares its weight, or does not divide, stays whole."""
    if shards == 1:
        return {}
    uses: dict[int, int] = {}
    for _, parameter in model.named_parameters(remove_duplicate=False):
        uses[id(parameter)] = uses.get(id(parameter), 0) + 1
    modules = dict(model.named_modules())
    plain = {
        name: module
        for name, module in modules.items()
        if type(module) is nn.Linear
        and set(dict(module.named_parameters())) <= {"weight", "bias"}
        and all(uses[id(parameter)] == 1 for parameter in module.parameters())
    }
    cuts: dict[str, Cut] = {n: "gathered" for n, layer in plain.items() if layer.out_features % shards == 0}

    styles: dict[str, dict[str, str]] = {}  # by parent and child
    for pattern, style in (getattr(model, "_tp_plan", None) or {}).items():
        parents, _, child = pattern.rpartition(".")
        for name in filter(re.compile(re.escape(parents).replace(r"\*", r"\d+")).fullmatch, modules):
            styles.setdefault(name, {})[child] = style
    for name, of_children in styles.items():
        paired = {f"{name}.{n}": cut for n, cut in paired_cuts(modules[name], of_children, shards).items()}
        if paired.keys() <= plain.keys():
            cuts |= paired
    return cuts


def cut_dimensions(model: nn.Module, cuts: dict[str, Cut]) -> dict[int, int]:
    """By the `id` of each parameter that is cut."""
    dimensions = {}
    for name, cut in cuts.items():
        layer = model.get_submodule(name)
        dimensions[id(layer.weight)] = 1 if cut == "inputs" else 0
        if layer.bias is not None and cut != "inputs":
            dimensions[id(layer.bias)] = 0
    return dimensions


def add_collectives(layer: nn.Module, cut: Cut, mesh: _C.Mesh, undo: ExitStack) -> None:
    def gather(_layer: nn.Module, _inputs: Any, own: torch.Tensor) -> torch.Tensor:
        whole = mesh.gather_columns(own.reshape(-1, own.size(-1)))
        return whole.reshape(*own.shape[:-1], whole.size(-1))

    def sum_terms(own: torch.Tensor) -> torch.Tensor:
        total = mesh.sum_terms(nn.functional.linear(own, layer.weight))
        return total if layer.bias is None else total + layer.bias

    if cut == "gathered":
        undo.enter_context(layer.register_forward_hook(gather, prepend=True))
    elif cut == "inputs":
        replace_forward(layer, sum_terms, undo)
