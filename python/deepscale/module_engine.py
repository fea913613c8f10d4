"""Lays a user's module out on the ranks, and runs its micro-batches."""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from . import _C, process
from .batches import Batch, Objective
from .engine import BuiltinEngine, Engine
from .errors import UsageError
from .guards import WeightWatch, check_module, check_unpoisoned, watching_cuts
from .layers import owners_of
from .plan import BuiltinModel, Model, Plan, check_no_other_plan
from .sharded import Block
from .stages import Stage, pack
from .tensor_parallel import add_collectives, choose_cuts, cut_dimensions


def engine_for(model: Model, plan: Plan) -> Engine:
    """Lays the model out, unless it is."""
    if plan.engine:
        return plan.engine
    with process.checked_together("setup"):
        plan.check(model, process.world().size)
        if isinstance(model, nn.Module):
            check_module(model, plan.stages)
            check_no_other_plan(model)
    return BuiltinEngine(model, plan) if isinstance(model, BuiltinModel) else ModuleEngine(model, plan)


def is_weight(tensor: torch.Tensor) -> bool:
    """Any other parameter is kept as a buffer is."""
    return isinstance(tensor, nn.Parameter) and tensor.is_floating_point() and tensor.numel() > 0


def tensor_at(model: nn.Module, name: str) -> torch.Tensor:
    module, _, own = name.rpartition(".")
    return getattr(model.get_submodule(module), own)


class ModuleEngine(Engine):
    def __init__(self, model: nn.Module, plan: Plan) -> None:
        layers = plan.layers_of(model)
        weights = {name: each for name, each in model.named_parameters() if is_weight(each)}
        buffers = {
            name: each
            for name, each in (*model.named_parameters(), *model.named_buffers())
            if name not in weights
        }
        super().__init__(
            plan,
            [
                f"{n} {list(each.shape)}{'' if each.requires_grad else ', frozen,'}"
                for n, each in weights.items()
            ]
            + [f"the buffer {name} {list(each.shape)}" for name, each in buffers.items()]
            + [f"the layer {name}" for name in layers],
        )
        self.model = model
        self.objective = Objective(model)
        self.undo = contextlib.ExitStack()  # what is hooked into the model
        self.whole_shapes = {name: each.shape for name, each in weights.items()}
        self.dtypes = {name: each.dtype for name, each in (weights | buffers).items()}
        names = {id(each): name for name, each in (weights | buffers).items()}
        # A tied parameter has several keys. The PEFT and torch.compile wrappers' keys are as they give them.
        self.keys = {
            k: names[id(each)] for k, each in model.state_dict(keep_vars=True).items() if id(each) in names
        }

        owners = owners_of(model, layers)
        own = ["", *plan.partition(model)[self.stage_number]]
        stored = set(self.keys.values())
        self.buffer_owners = {name: owners[id(each)] for name, each in buffers.items() if name in stored}
        self.own_layers = set(own)
        self.weights = {name: each for name, each in weights.items() if owners[id(each)] in self.own_layers}
        for name, each in weights.items():
            each.grad = None
            if name not in self.weights:  # its layer is never run here
                each.data = torch.full((), math.nan, dtype=self.dtype, device=self.device).expand(each.shape)
        for each in buffers.values():
            each.data = each.data.to(self.device)

        mesh = _C.Mesh(process.world(), self.options.native())
        offsets = self.cut_weights(mesh)
        blocks: dict[str, _C.GivenBlock] = {layer: ([], []) for layer in own}
        for name, each in self.weights.items():
            blocks[owners[id(each)]][0].append((name, each, list(self.whole_shapes[name]), offsets[name]))
        for name, owner in self.buffer_owners.items():
            if owner in blocks and buffers[name].numel() > 0:
                blocks[owner][1].append(buffers[name])
        self.session = _C.Session.of_module(
            mesh,
            self.options.native(),
            type(model).__name__,
            list(blocks.values()),
            {name: (list(self.whole_shapes[name]), each.requires_grad) for name, each in weights.items()},
            functools.partial(ModuleEngine.buffers, weakref.proxy(self)),
            plan.training is not None and plan.training.allows_uneven_use,
        )
        for each in self.weights.values():
            if each._backward_hooks:  # the user's, which the runtime's own have displaced
                each._backward_hooks = each._backward_hooks
        self.add_hooks(layers, {layer: [each for _, each, *_ in block[0]] for layer, block in blocks.items()})
        self.watch = WeightWatch(model, self.weights)
        self.has_run = False

    def cut_weights(self, mesh: _C.Mesh) -> dict[str, list[int]]:
        """Returns where each weight now begins in the whole."""
        shards = self.options.tensor
        cuts = choose_cuts(self.model, shards)
        dimensions = cut_dimensions(self.model, cuts)
        offsets = {name: [0] * each.dim() for name, each in self.weights.items()}
        for name, each in self.weights.items():
            if (dimension := dimensions.get(id(each))) is not None:
                each.data = each.data.chunk(shards, dimension)[self.tensor_rank]
                offsets[name][dimension] = self.tensor_rank * each.size(dimension)
        self.cut_layers = {name: self.model.get_submodule(name) for name in cuts}
        for name, cut in cuts.items():
            add_collectives(self.cut_layers[name], cut, mesh, self.undo)
        return offsets

    def add_hooks(self, layers: dict[str, nn.Module], own: dict[str, list[nn.Parameter]]) -> None:
        options = self.options
        self.blocks = [
            Block(self.session, i, each, options.zero_stage == 3) for i, each in enumerate(own.values())
        ]
        for block, name in list(zip(self.blocks, own, strict=True))[1:] if options.zero_stage >= 2 else []:
            block.hook(layers[name], self.undo)
        self.stage = None
        if options.pipeline > 1:
            self.stage = Stage(
                layers, range(*_C.share_of(len(layers), options.pipeline, self.stage_number)), self.undo
            )
        if options.zero_stage >= 2 or options.pipeline * options.tensor > 1:
            # By this hook the model also keeps the engine alive, without which it has no weights.
            self.undo.enter_context(self.model.register_state_dict_pre_hook(self.before_state_dict))
        for module in self.model.modules():
            if isinstance(module, nn.TransformerEncoder):
                module.use_nested_tensor = False  # which layers with hooks cannot take

    def before_state_dict(self, *_arguments: Any) -> None:
        if self.options.pipeline * self.options.tensor > 1:
            raise UsageError("this rank has only a part of the model. Use the trainer's state_dict()")

    def buffers(self, only_own: bool) -> dict[str, torch.Tensor]:
        """They are looked up each time, since a module may replace its own. Only the last stage runs all that
        is outside the layers."""
        is_last = self.stage_number + 1 == self.options.pipeline
        return {
            name: tensor_at(self.model, name)
            for name, owner in self.buffer_owners.items()
            if owner in self.own_layers and (owner or is_last or not only_own)
        }

    @contextlib.contextmanager
    def running(self, is_training: bool) -> Iterator[None]:
        """Training leaves the modules' modes to the user, who may keep some in eval()."""
        modes = [] if is_training else [(module, module.training) for module in self.model.modules()]
        users = [block.users for block in self.blocks]
        self.blocks[0].show()
        try:
            if modes:
                self.model.eval()
            yield
        finally:
            for module, mode in modes:
                module.training = mode
            # An interrupt skips a layer's last hook.
            for block, before in zip(self.blocks, users, strict=True):
                block.users = before + 1
                block.hide()
            self.watch.accept_values()

    @contextlib.contextmanager
    def gathered(self) -> Iterator[None]:
        with process.checked_together("gathered"):
            self.watch.check()
        self.session.hold(len(self.blocks))
        for block in self.blocks:
            block.show()
        try:
            yield
        finally:
            for block in self.blocks:
                block.hide()
            self.session.let_go(len(self.blocks))
            self.watch.accept_values()

    def passes_for(
        self, parts: list[Batch], conclude: Callable[[int, Any, Batch], torch.Tensor]
    ) -> Callable[[int, torch.Tensor | None], torch.Tensor | None]:
        """What the runtime calls for each micro-batch. On the last stage, `conclude` gets the output."""

        def run(index: int, received: torch.Tensor | None) -> torch.Tensor | None:
            if index >= len(parts):
                return None
            batch = parts[index].to(self.device)
            call = functools.partial(self.objective.call, batch)
            # What a model does wrong, it does in its first step too.
            with watching_cuts({} if self.has_run else self.cut_layers) as results:
                with self.casting():
                    output = self.stage.run(call, received) if self.stage else call()
                is_last = self.stage is None or self.stage.is_last
                results.append(conclude(index, output, batch) if is_last else pack(output, self.device))
            if not self.has_run and received is not None:
                check_unpoisoned({"the result": results[0]} | self.buffers(only_own=False), received)
            return results[0]

        return run

    def casting(self) -> contextlib.AbstractContextManager[Any]:
        """Inputs stay as they are until an operation needs 16 bits, which would round a count such as 999."""
        return (
            contextlib.nullcontext()
            if self.dtype == torch.float32
            else torch.autocast(self.device.type, self.dtype)
        )

    def terms(self, parts: list[Batch], total: float) -> Callable[[int, Any, Batch], torch.Tensor]:
        counts = [self.objective.targets_in(part) for part in parts]

        def term(index: int, output: Any, batch: Batch) -> torch.Tensor:
            loss = self.objective.loss_of(output, batch)
            if counts[index] == 0:
                return loss.nan_to_num() * 0  # a mean of nothing
            return loss * (counts[index] / total)

        return term

    def train(self, call: str, data: Any, labels: Any, rate: float | None) -> _C.StepResult:
        def count(batch: Batch) -> int:
            self.watch.check()
            if self.blocks[0].users > 0:
                raise UsageError(f"{call} cannot be called under gathered()")
            batch.rows(self.options.local_batch_size)
            return self.objective.targets_in(batch)

        batch, counts = self.begin(call, lambda: Batch.of(data, labels), count)
        parts = batch.split(self.options.micro_batch_size)
        with self.running(is_training=True):
            result = self.session.train_module(
                self.passes_for(parts, self.terms(parts, sum(counts))), sum(counts), rate
            )
        self.has_run = True
        return result

    def begin_evaluating(self, call: str, data: Any, labels: Any) -> tuple[list[Batch], int]:
        """Returns this rank's micro-batches, and how many the rank with the most has."""

        def rows(batch: Batch) -> int:
            self.watch.check()
            return batch.rows()

        batch, counts = self.begin(call, lambda: Batch.of(data, labels), rows)
        size = self.options.micro_batch_size
        return batch.split(size), math.ceil(max(counts) / size)

    def evaluate(self, data: Any, labels: Any) -> float:
        parts, most = self.begin_evaluating("evaluate", data, labels)
        with process.checked_together("evaluate") as checked:
            checked.value = sum(map(self.objective.targets_in, parts))
        total = sum(checked.values) * self.options.data / len(checked.values)
        with self.running(is_training=False):
            loss = self.session.evaluate_module(self.passes_for(parts, self.terms(parts, total)), most)
        return loss if total else math.nan

    def forward(self, call: str, data: Any) -> Any:
        outputs = []

        def keep(_index: int, output: Any, _batch: Batch) -> torch.Tensor:
            outputs.append(output)
            floats = [each for each in pytree.tree_leaves(output) if isinstance(each, torch.Tensor)]
            if not self.has_run and any(each.isnan().any() for each in floats) and self.stage:
                return torch.full((), math.nan, device=self.device)
            return torch.zeros((), device=self.device)

        parts, most = self.begin_evaluating(call, data, None)
        with self.running(is_training=False):
            self.session.evaluate_module(
                self.passes_for([Batch(p.args, p.kwargs, None) for p in parts], keep), most
            )
        return pytree.tree_map(joined, *outputs) if outputs else None

    def whole_values(self, keeps: bool) -> dict[str, torch.Tensor]:
        buffers = self.session.whole_buffers(
            {name: tensor_at(self.model, name) for name in self.buffer_owners}
        )
        values = self.session.whole_weights(keeps) | buffers
        for name in values:
            values[name] = values[name].to(self.dtypes[name])
        return values

    def state_dict(self, keeps: bool) -> dict[str, Any]:
        values = self.whole_values(keeps)
        extras = {
            f"{name}._extra_state".lstrip("."): module.get_extra_state()
            for name, module in self.model.named_modules()
            if type(module).get_extra_state is not nn.Module.get_extra_state
        }
        return {key: values[name] for key, name in self.keys.items()} | extras if keeps else {}

    def close(self) -> None:
        values = self.whole_values(keeps=True)
        self.undo.close()
        for block in self.blocks:
            block.show()
        self.blocks.clear()
        super().close()
        for name, value in values.items():
            tensor_at(self.model, name).data = value
        self.model.cpu()


def joined(*parts: Any) -> Any:
    """The micro-batches' outputs as one."""
    if not isinstance(parts[0], torch.Tensor):
        return parts[0]
    return torch.cat(parts) if parts[0].dim() else torch.stack(parts).mean()
