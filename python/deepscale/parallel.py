"""The ways to split a model: by layer and by tensor."""

from collections.abc import Sequence
from typing import Any, Literal

import torch

from . import _C, process
from .engine import Engine
from .errors import UsageError
from .layers import Layers
from .module_engine import engine_for
from .plan import BuiltinModel, Described, Model, Plan, Wrapper
from .settings import check_choice, check_count
from .tensor_parallel import choose_cuts


class ParallelModel(Wrapper):
    """A model that is split over the ranks. A trainer takes it in place of the model itself.

    All ranks call it together, without gradients. The last stage's get the output, and the others None.

    Attributes:
        partition: The names of each stage's layers.
    """

    def __init__(self, model: Model, plan: Plan, objection: str = "") -> None:
        super().__init__()
        self.module = model
        self.partition = plan.partition(model)
        self._plan = plan
        self._objection = objection
        self._engine: Engine | None = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._objection:
            raise UsageError(self._objection)
        if args and kwargs:
            raise UsageError("a parallel model takes its arguments all by position or all by name")
        self._engine = engine_for(self.module, self._plan)
        return self._engine.forward("forward", kwargs or (args[0] if len(args) == 1 else args))


class PipelineParallel(Described):
    """Deals a model's layers to `num_stages` ranks in turn, through which micro-batches pass as in 1F1B.

    The model must call each layer once and in order, and use only the latest one's output. What is outside
    the layers, such as the embedding, is on every stage.

    Args:
        micro_batch_size: Without it, the trainer's `batch_size_per_gpu`.
        layers: Without it, those of the largest `ModuleList`.
    """

    def __init__(
        self,
        model: Model,
        num_stages: int,
        micro_batch_size: int | None = None,
        *,
        layers: Layers | None = None,
    ) -> None:
        super().__init__(model)
        self.num_stages = check_count("num_stages", num_stages)
        self.micro_batch_size = (
            None if micro_batch_size is None else check_count("micro_batch_size", micro_batch_size)
        )
        self._plan.describe(self, layers, stages=self.num_stages, micro_batch_size=self.micro_batch_size)
        self._engine: Engine | None = None

    def setup_pipeline(self) -> None:
        """Meets the other ranks, and checks that the pipeline suits them and the model."""
        self._set_up("setup_pipeline")

    def forward_pipeline(self, input_data: Any) -> Any:
        """Runs a batch through all stages, without gradients. Only the last gets the output."""
        self._require("setup_pipeline")
        self._engine = engine_for(self.model, self._plan)
        return self._engine.forward("forward_pipeline", input_data)

    def get_pipeline_efficiency(self, micro_batches: int | None = None) -> float:
        """Returns the share of a step in which a stage has work, by default for the trainer's batch."""
        count = (
            self._plan.options().micro_batches
            if micro_batches is None
            else check_count("micro_batches", micro_batches)
        )
        return _C.pipeline_efficiency(self.num_stages, count)


class ModelParallel(Described):
    """Splits a model by layer over some devices, each of which is a rank. It is a pipeline."""

    def __init__(self, model: Model, device_ids: Sequence[int], *, layers: Layers | None = None) -> None:
        super().__init__(model)
        self.device_ids = [check_count("each of device_ids", each, least=0) for each in device_ids]
        if not self.device_ids or len(set(self.device_ids)) < len(self.device_ids):
            raise UsageError(f"device_ids must name each device once, not {self.device_ids}")
        self._plan.describe(self, layers, stages=len(self.device_ids))

    def setup_model_parallel(self) -> ParallelModel:
        """Returns the parallel model. With too few ranks it only knows its partition."""
        devices, ranks = len(self.device_ids), process.rank_and_size()[1]
        if ranks < devices:
            parts = zip(self.device_ids, self._plan.partition(self.model), strict=True)
            spans = "; ".join(
                f"{i}: {' to '.join(dict.fromkeys([n[0], n[-1]])) if n else 'no layer'}" for i, n in parts
            )
            return ParallelModel(
                self.model,
                self._plan,
                f"the model is split over {devices} devices ({spans}), and the number of ranks is {ranks}. "
                f"Start one for each device, as with torchrun --nproc-per-node {devices}",
            )
        if torch.cuda.is_available() and self.device_ids != list(range(devices)):
            raise UsageError(
                f"device_ids must count from 0. Choose GPUs {self.device_ids} with CUDA_VISIBLE_DEVICES"
            )
        self._set_up("setup_model_parallel")
        return ParallelModel(self.model, self._plan)


class ModelSharding(Described):
    """Cuts a model's linear layers over `num_shards` ranks.

    Attention and MLPs of transformers models are cut in pairs, as their `tp_plan` says. Any other `nn.Linear`
    is cut by its outputs, which are then gathered.
    """

    def __init__(
        self,
        model: Model,
        sharding_strategy: Literal["tensor_parallel"] = "tensor_parallel",
        num_shards: int | None = None,
    ) -> None:
        super().__init__(model)
        check_choice("sharding_strategy", sharding_strategy, ["tensor_parallel"])
        self.sharding_strategy = sharding_strategy
        self.num_shards = (
            process.rank_and_size()[1] if num_shards is None else check_count("num_shards", num_shards)
        )
        self._plan.describe(self, shards=self.num_shards)

    def shard_model(self) -> ParallelModel:
        """Meets the other ranks, checks the layout, and returns the parallel model."""
        self._set_up("shard_model")
        return ParallelModel(self.model, self._plan)

    def get_shard_info(self) -> dict[str, Any]:
        """Returns the fullest rank's count of parameters and, for a module, how each layer is cut."""
        info = {
            "sharding_strategy": self.sharding_strategy,
            "num_shards": self.num_shards,
            "parameters_per_shard": max(self._plan.parameters_by_stage(self.model)),
        }
        return (
            info
            if isinstance(self.model, BuiltinModel)
            else info | {"cuts": choose_cuts(self.model, self.num_shards)}
        )
