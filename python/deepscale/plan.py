"""What has been described for a model, and the layout that follows from it. Nothing here allocates."""

import json
import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from torch import nn

from . import _C, process
from .errors import UsageError
from .layers import Layers, Named, find_layers, layers_by_stage, owners_of
from .settings import AdamW, GradientScaling, Precision
from .tensor_parallel import choose_cuts, cut_dimensions

if TYPE_CHECKING:
    from .engine import Engine


class BuiltinModel:
    """The model of an `LLMTrainer`, for the other classes to describe. It holds no tensors."""

    def __init__(self, model: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        self.source = _C.ModelSource(
            json.dumps(dict(model) if isinstance(model, Mapping) else os.fspath(model))
        )

    def num_parameters(self) -> int:
        return self.source.parameters


Model: TypeAlias = nn.Module | BuiltinModel


@dataclass(frozen=True)
class Training:
    """What a trainer has described."""

    ranks: int | None = None
    batch_size: int = 1
    accumulation_steps: int = 1
    global_batch_size: int | None = None
    steps: int | None = None
    optimizer: AdamW = field(default_factory=AdamW)
    precision: Precision | None = None
    gradient_scaling: GradientScaling = field(default_factory=GradientScaling)
    recompute: bool = False
    seed: int = 0
    allows_uneven_use: bool = False


@dataclass(frozen=True)
class Options:
    """A plan, settled for a number of ranks. The runtime reads these names."""

    data: int
    tensor: int
    pipeline: int
    global_batch_size: int
    micro_batch_size: int
    steps: int
    zero_stage: int
    offload_optimizer: bool
    offload_params: bool
    recompute: bool
    seed: int
    precision: Precision | None
    optimizer: AdamW
    gradient_scaling: GradientScaling

    @property
    def local_batch_size(self) -> int:
        return self.global_batch_size // self.data

    @property
    def micro_batches(self) -> int:
        return max(1, self.local_batch_size // self.micro_batch_size)

    def native(self) -> _C.TrainingOptions:
        return _C.TrainingOptions(self)


@dataclass
class Plan:
    """It does not refer to its model, which could then never be freed."""

    training: Training | None = None
    stages: int = 1
    micro_batch_size: int | None = None
    shards: int = 1
    zero_stage: int | None = None
    offload_optimizer: bool = False
    offload_params: bool = False
    layers: Layers | None = None
    engine_ref: "Callable[[], Engine | None] | None" = None  # weak, and None until the first is made

    @property
    def engine(self) -> "Engine | None":
        return self.engine_ref() if self.engine_ref else None

    def split(self) -> tuple[object, ...]:
        return self.stages, self.shards, self.zero_stage or 0, self.offload_optimizer, self.offload_params

    def describe(self, by: object, layers: Layers | None = None, **settings: Any) -> None:
        """A later description takes the place of an earlier one, until the model is laid out."""
        settings |= {} if layers is None else {"layers": layers}
        if self.engine and any(getattr(self, name) != value for name, value in settings.items()):
            raise UsageError(
                f"{type(by).__name__} comes too late, since the model has been laid out. Make all objects "
                "for a "
                "model before setting up its trainer or running it, or close() that trainer first"
            )
        for name, value in settings.items():
            setattr(self, name, value)

    def options(self) -> Options:
        """For the ranks that were described, or else for those that were started."""
        if self.engine:
            return self.engine.options
        training = self.training or Training()
        split = self.stages * self.shards
        ranks = training.ranks or max(process.rank_and_size()[1], split)
        return Options(
            data=max(1, ranks // split),
            tensor=self.shards,
            pipeline=self.stages,
            global_batch_size=training.global_batch_size
            or (training.batch_size if self.training else self.micro_batch_size or 1)
            * training.accumulation_steps
            * ranks,
            micro_batch_size=self.micro_batch_size or training.batch_size,
            steps=training.steps or 0,
            zero_stage=(3 if self.offload_params else 0) if self.zero_stage is None else self.zero_stage,
            offload_optimizer=self.offload_optimizer,
            offload_params=self.offload_params,
            recompute=training.recompute,
            seed=training.seed,
            precision=training.precision,
            optimizer=training.optimizer,
            gradient_scaling=training.gradient_scaling,
        )

    def check(self, model: Model, ranks: int) -> None:
        """Raises unless the plan can be carried out by so many ranks."""
        options = self.options()
        if self.training and self.training.ranks not in (None, ranks):
            raise UsageError(
                f"num_gpus is {self.training.ranks}, and the number of ranks is {ranks}. Start one process "
                "for "
                "each GPU, as torchrun does, or leave num_gpus out"
            )
        if ranks % (split := self.stages * self.shards):
            raise UsageError(
                f"{self.stages} stages of {self.shards} shards need a multiple of {split} ranks, not "
                f"{ranks}. "
                "Start one process for each GPU, as torchrun does"
            )
        if options.global_batch_size % (options.data * options.micro_batch_size):
            raise UsageError(
                f"a batch of {options.global_batch_size} does not divide into micro-batches of "
                f"{options.micro_batch_size} on {options.data} data-parallel ranks"
            )
        if options.offload_params and options.zero_stage < 3:
            raise UsageError(f"offload_params needs ZeRO stage 3, not {options.zero_stage}")
        if isinstance(model, BuiltinModel):
            model.source.check_layout(options.native())
        elif self.stages > 1 and len(found := self.layers_of(model)) < self.stages:
            raise UsageError(
                f"{len(found)} layers cannot fill {self.stages} stages. Use fewer stages, or name the layers"
            )
        elif self.shards > 1 and not choose_cuts(model, self.shards):
            raise UsageError(f"the model has no nn.Linear whose outputs divide into {self.shards} shards")

    def layers_of(self, model: nn.Module) -> Named:
        return find_layers(model, self.layers, self.stages > 1)

    def partition(self, model: Model) -> list[list[str]]:
        """The names of each stage's layers."""
        if isinstance(model, BuiltinModel):
            return layers_by_stage([f"layers.{i}" for i in range(model.source.layers)], self.stages)
        return layers_by_stage(self.layers_of(model), self.stages)

    def holdings(self, model: nn.Module) -> list[dict[tuple[bool, bool], int]]:
        """For a rank of each stage, its parameters' elements by whether they are trained and are cut."""
        owners = owners_of(model, self.layers_of(model))
        cut = cut_dimensions(model, choose_cuts(model, self.shards))
        shapes = self.engine.whole_shapes if self.engine else {}
        stages = []
        for layers in self.partition(model):
            held = dict.fromkeys([(True, True), (True, False), (False, True), (False, False)], 0)
            own = {"", *layers}
            for name, each in model.named_parameters():
                if owners[id(each)] in own:
                    count = shapes.get(name, each.shape).numel()
                    held[each.requires_grad, id(each) in cut] += count // (
                        self.shards if id(each) in cut else 1
                    )
            stages.append(held)
        return stages

    def parameters_by_stage(self, model: Model) -> list[int]:
        if isinstance(model, BuiltinModel):
            return model.source.parameters_by_stage(self.options().native())
        return [sum(held.values()) for held in self.holdings(model)]

    def footprint(self, model: Model) -> _C.Footprint:
        """This rank's once the model is laid out, and until then the fullest rank's by the planner."""
        if self.engine:
            return self.engine.session.footprint()
        options = self.options().native()
        if isinstance(model, BuiltinModel):
            return model.source.footprint(options)
        footprints = [
            _C.footprint_of(
                (held[True, True], held[True, False]), (held[False, True], held[False, False]), options
            )
            for held in self.holdings(model)
        ]
        return max(footprints, key=lambda each: each.on_device + each.on_host)


def gigabytes_of(footprint: _C.Footprint) -> dict[str, float]:
    return {
        "parameters_gb": footprint.weights / 1e9,
        "gradients_gb": footprint.gradients / 1e9,
        "optimizer_gb": footprint.optimizer / 1e9,
        "device_gb": footprint.on_device / 1e9,
        "offloaded_gb": footprint.on_host / 1e9,
    }


class Wrapper(nn.Module):
    """Stands for another model, whose plan it shares."""

    module: Model


_plans: "weakref.WeakKeyDictionary[Model, Plan]" = weakref.WeakKeyDictionary()


def check_no_other_plan(model: nn.Module) -> None:
    """A model that was wrapped after it had been described would lose that description."""
    own, parameters = _plans[model], set(map(id, model.parameters()))
    for other, plan in list(_plans.items()):
        if (
            other is model
            or not isinstance(other, nn.Module)
            or parameters.isdisjoint(map(id, other.parameters()))
        ):
            continue
        shared = f"this {type(model).__name__} shares parameters with a {type(other).__name__}"
        if plan.engine:
            raise UsageError(f"{shared} that has been laid out. Call close() on that one's trainer first")
        if plan.split() not in (own.split(), Plan().split()) and plan.engine_ref is None:
            raise UsageError(
                f"{shared}, for which another layout was described. Wrap the model before describing it"
            )


class Described:
    """What every object has that describes a model."""

    def __init__(self, model: Model) -> None:
        self.model: Any = model.module if isinstance(model, Wrapper) else model
        if not isinstance(self.model, (nn.Module, BuiltinModel)):
            raise UsageError(
                f"model must be a torch.nn.Module or an LLMTrainer's .model, not {type(model).__name__}"
            )
        self._plan = _plans.setdefault(self.model, Plan())
        self._is_set_up = False

    def _set_up(self, call: str) -> None:
        """Meets the other ranks. The model is laid out at its first use, when all has been described."""
        with process.checked_together(call):
            self._plan.check(self.model, process.world().size)
        self._is_set_up = True

    def _require(self, call: str) -> None:
        if not self._is_set_up:
            raise UsageError(f"call {call}() first")
