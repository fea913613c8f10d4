"""Tells the runtime when a module's layers run, and guards the parameters that ZeRO stage 3 shards."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NoReturn

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from . import _C
from .errors import UsageError

FACTS = {
    *("__delete__", "__get__", "__hash__", "__len__", "__set__", "dim", "element_size", "is_complex"),
    *("is_floating_point", "ndimension", "nelement", "numel", "register_hook", "requires_grad_", "size"),
}
VIEWS = (torch.Tensor.data, torch.Tensor.T, torch.Tensor.mT, torch.Tensor.H, torch.Tensor.mH)

# By parameter, a weak reference to its Block. An attribute would keep the model from being copied or pickled.
BLOCKS = WeakIdKeyDictionary()


def reads_values(function: Callable[..., Any]) -> bool:
    return getattr(function, "__name__", "") not in FACTS or any(
        getattr(function, "__self__", None) is view for view in VIEWS
    )


class AbsentParameter(nn.Parameter):
    """The class of a parameter outside of its layer's call. Within a step, using it gathers that layer."""

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if reads_values(function):
            for leaf in pytree.tree_leaves((args, kwargs)):
                if isinstance(leaf, AbsentParameter):
                    gather(BLOCKS[leaf]())
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    def __repr__(self) -> str:
        return f"Parameter of the shape {list(self.shape)}, sharded by ZeRO stage 3"


class Block:
    """The parameters that are gathered together: a layer's, or all the rest as number 0."""

    def __init__(
        self, session: _C.Session, number: int, parameters: list[nn.Parameter], is_sharded: bool
    ) -> None:
        self.session = session
        self.number = number
        self.classes = [(each, type(each)) for each in parameters] if is_sharded else []
        self.users = 1
        for parameter, _ in self.classes:
            BLOCKS[parameter] = weakref.ref(self)
        self.hide()

    def show(self) -> None:
        self.users += 1
        for parameter, own in self.classes:
            parameter.__class__ = own

    def hide(self) -> None:
        self.users = max(0, self.users - 1)
        for parameter, _ in self.classes if self.users == 0 else []:
            parameter.__class__ = AbsentParameter

    def hook(self, layer: nn.Module, undo: ExitStack) -> None:
        undo.enter_context(layer.register_forward_pre_hook(self.before_call, prepend=True))
        undo.enter_context(layer.register_forward_hook(self.after_call, always_call=True))

    def __reduce__(self) -> NoReturn:
        raise UsageError(
            "a sharded model cannot be copied or pickled. Use the trainer's state_dict() or close()"
        )

    @torch.compiler.disable
    def before_call(self, _layer: nn.Module, _args: Any) -> None:
        if self.session.is_in_pass():
            self.session.enter(self.number)
            self.show()

    @torch.compiler.disable
    def after_call(self, _layer: nn.Module, _args: Any, _output: Any) -> None:
        if self.session.is_in_pass():
            self.hide()
            self.session.leave(self.number)


def gather(block: Block | None) -> None:
    if block is None or not block.session.is_in_pass():
        raise UsageError(
            "under ZeRO stage 3 a rank has only a shard of each parameter. Use the trainer's evaluate() or "
            "state_dict(), or run this on all ranks under `with trainer.gathered():`"
        )
    block.session.enter(block.number)
