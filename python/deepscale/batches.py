"""A batch on its way through a module: its micro-batches, the call, and the loss."""

import inspect
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from .errors import UsageError

IGNORED = -100

LossFunction = Callable[[Any, Any], torch.Tensor]


@dataclass(frozen=True)
class Batch:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    labels: Any

    @staticmethod
    def of(data: Any, labels: Any = None) -> "Batch":
        """`data` is one argument, a tuple or list of several, or a mapping of keyword arguments."""
        if not isinstance(data, Mapping):
            return Batch(tuple(data) if isinstance(data, (tuple, list)) else (data,), {}, labels).as_tensors()
        kwargs = dict(data)
        own = kwargs.pop("labels", None)
        return Batch((), kwargs, own if labels is None else labels).as_tensors()

    def as_tensors(self) -> "Batch":
        def convert(leaf: Any) -> Any:
            is_array = hasattr(leaf, "__array_interface__") and getattr(leaf, "ndim", 0) > 0
            return torch.as_tensor(leaf) if is_array else leaf

        return Batch(*pytree.tree_map(convert, (self.args, self.kwargs, self.labels)))

    def tensors(self) -> dict[str, torch.Tensor]:
        """Those that have rows, by names for a person."""
        data = self.kwargs or (self.args[0] if len(self.args) == 1 else self.args)
        return {
            name + pytree.keystr(path): leaf
            for name, tree in (("data", data), ("labels", self.labels))
            for path, leaf in pytree.tree_leaves_with_path(tree)
            if isinstance(leaf, torch.Tensor) and leaf.dim() > 0
        }

    def rows(self, wanted: int | None = None) -> int:
        """Raises unless all tensors have the same number, which is `wanted` if that is given."""
        tensors = self.tensors()
        if not any(name.startswith("data") for name in tensors):
            raise UsageError("the data has no tensor with a row for each sample")
        first = next(iter(tensors))
        rows = len(tensors[first]) if wanted is None else wanted
        reason = (
            f"{first} has {rows} rows"
            if wanted is None
            else f"a step takes local_batch_size = {rows} rows on each rank"
        )
        for name, tensor in tensors.items():
            if len(tensor) != rows:
                raise UsageError(f"{name} has the shape {list(tensor.shape)}, and {reason}")
        return rows

    def map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Batch":
        return Batch(*pytree.tree_map_only(torch.Tensor, change, (self.args, self.kwargs, self.labels)))

    def split(self, size: int) -> list["Batch"]:
        """A list of texts or numbers with one for each row is cut too, as a DataLoader makes them."""
        rows = self.rows()

        def has_rows(value: Any) -> bool:
            if isinstance(value, torch.Tensor):
                return bool(value.dim())
            is_list = type(value) in (list, tuple) and value is not self.args and len(value) == rows
            return is_list and not any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(value))

        def part(cut: slice) -> Batch:
            whole = [self.args, self.kwargs, self.labels]
            return Batch(
                *pytree.tree_map(lambda each: each[cut] if has_rows(each) else each, whole, is_leaf=has_rows)
            )

        return [part(slice(begin, begin + size)) for begin in range(0, rows, size)]

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda each: each.to(device, non_blocking=each.is_cpu))

    def checksum(self) -> int:
        total = 0
        for each in self.tensors().values():
            dense = torch.empty(each.shape, dtype=each.dtype, device="cpu").copy_(each.detach())
            total = zlib.crc32(dense.view(-1).view(torch.uint8).numpy(), total)
        return total


def transformers_model_in(model: nn.Module) -> Any:
    """The model itself, or the one that PEFT or torch.compile has wrapped. None if it is of another kind."""
    model = getattr(model, "_orig_mod", model)
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    return model if hasattr(model, "can_generate") else None


class Objective:
    """Calls a model, and gets a micro-batch's mean loss from what it returns."""

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction | None = None,
        count_targets: Callable[[Any], int] | None = None,
    ) -> None:
        inner = transformers_model_in(model)
        takes = inspect.signature((inner or getattr(model, "_orig_mod", model)).forward).parameters
        self.model = model
        self.loss_fn = loss_fn
        self.count_targets = count_targets
        self.passes_labels = loss_fn is None and "labels" in takes
        self.defaults = {"use_cache": False} if inner is not None and "use_cache" in takes else {}
        # Such a model predicts each label from the position before it, so the first is no target.
        outermost = next(filter(None, map(transformers_model_in, model.modules())), None)
        self.shifts_labels = (
            self.passes_labels
            and outermost is not None
            and outermost.can_generate()
            and not outermost.config.is_encoder_decoder
        )

    def targets_in(self, batch: Batch) -> int:
        """What the micro-batch's mean is over, and so its weight in the step's."""
        if self.count_targets:
            return int(self.count_targets(batch.labels))
        labels = batch.kwargs.get("shift_labels", batch.labels)
        if not isinstance(labels, torch.Tensor) or labels.dtype != torch.int64 or labels.dim() == 0:
            return batch.rows()
        if self.shifts_labels and "shift_labels" not in batch.kwargs:
            labels = labels[..., 1:]
        return int((labels != getattr(self.loss_fn, "ignore_index", IGNORED)).sum())

    def call(self, batch: Batch) -> Any:
        labels = {"labels": batch.labels} if self.passes_labels and batch.labels is not None else {}
        return self.model(*batch.args, **(self.defaults | batch.kwargs | labels))

    def loss_of(self, output: Any, batch: Batch) -> torch.Tensor:
        if self.loss_fn is not None:
            loss = self.loss_fn(output.float() if isinstance(output, torch.Tensor) else output, batch.labels)
        elif self.passes_labels or batch.labels is None:
            loss = output[0] if isinstance(output, tuple) else part_of(output, "loss")
        else:
            loss = cross_entropy(part_of(output, "logits"), batch.labels)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            remedy = (
                "loss_fn must return the mean"
                if self.loss_fn
                else "Give the step labels, or the trainer a loss_fn"
            )
            raise UsageError(f"the loss is {describe(loss)}, and not one number. {remedy}")
        return loss.reshape(()).float()


def describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor {list(value.shape)} of {str(value.dtype).removeprefix('torch.')}"
    return "None" if value is None else f"a {type(value).__name__}"


def part_of(output: Any, name: str) -> Any:
    return output.get(name) if isinstance(output, Mapping) else getattr(output, name, output)


def cross_entropy(logits: Any, labels: Any) -> torch.Tensor:
    are_tensors = isinstance(logits, torch.Tensor) and isinstance(labels, torch.Tensor)
    if not are_tensors or labels.dtype != torch.int64 or logits.shape[:-1] != labels.shape:
        raise UsageError(
            f"the model's output is {describe(logits)}, and the labels are {describe(labels)}. The default "
            "loss, "
            "cross-entropy, takes logits [..., classes] and int64 labels [...]. For another, give the "
            "trainer a loss_fn"
        )
    return nn.functional.cross_entropy(logits.flatten(0, -2).float(), labels.flatten(), ignore_index=IGNORED)
