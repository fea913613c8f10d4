"""The ways to keep less of a model's state on each device."""

from typing import Any

from .errors import UsageError
from .layers import Layers
from .plan import Described, Model, gigabytes_of
from .settings import check_count


class ZeroOptimizer(Described):
    """Shards the trainer's state over the data-parallel ranks.

    Args:
        stage: 1 shards the optimizer, 2 the gradients too, and 3 the parameters too. Without it, the two
            switches decide, and without those it is 2.
        partition_optimizer: Whether the stage is at least 1.
        partition_gradients: Whether the stage is at least 2.
        layers: Those that stage 3 gathers one at a time. Without it, a `ModuleList`'s.
    """

    def __init__(
        self,
        model: Model,
        stage: int | None = None,
        partition_optimizer: bool | None = None,
        partition_gradients: bool | None = None,
        *,
        layers: Layers | None = None,
    ) -> None:
        super().__init__(model)
        if stage is None:
            stage = 0 if partition_optimizer is False else 1 if partition_gradients is False else 2
        self.stage = check_count("stage", stage, least=0, most=3)
        self.partition_optimizer = self.stage >= 1
        self.partition_gradients = self.stage >= 2
        for name, given in (
            ("partition_optimizer", partition_optimizer),
            ("partition_gradients", partition_gradients),
        ):
            if given not in (None, getattr(self, name)):
                raise UsageError(
                    f"{name}={given} contradicts stage {stage}: 1 shards the optimizer, and 2 the gradients "
                    "too"
                )
        self._plan.describe(self, layers, zero_stage=self.stage)

    def setup_zero(self) -> None:
        """Meets the other ranks, and checks the layout. The trainer's setup then shards the state."""
        self._set_up("setup_zero")

    def get_zero_stats(self) -> dict[str, Any]:
        """Returns the memory that the state takes on a rank: as planned, or as allocated once it has been."""
        return {
            "stage": self.stage,
            "data_parallel": self._plan.options().data,
            "partition_optimizer": self.partition_optimizer,
            "partition_gradients": self.partition_gradients,
            "partition_parameters": self.stage == 3,
            **gigabytes_of(self._plan.footprint(self.model)),
        }


class MemoryOptimizer(Described):
    """Moves a model's state from the GPU to the host.

    Args:
        offload_optimizer: Keeps and updates the optimizer's state on the host.
        offload_params: Keeps the parameters' shards there, which takes ZeRO stage 3.
        cpu_offload: True alone means `offload_optimizer`. False rules both out.
    """

    def __init__(
        self,
        model: Model,
        offload_optimizer: bool | None = None,
        offload_params: bool = False,
        cpu_offload: bool | None = None,
    ) -> None:
        super().__init__(model)
        if cpu_offload is False and (offload_optimizer or offload_params):
            raise UsageError("cpu_offload=False leaves nowhere to offload to")
        self.offload_optimizer = (
            cpu_offload is not False if offload_optimizer is None else bool(offload_optimizer)
        )
        self.offload_params = bool(offload_params)
        self.cpu_offload = self.offload_optimizer or self.offload_params
        self._plan.describe(
            self, offload_optimizer=self.offload_optimizer, offload_params=self.offload_params
        )

    def optimize_memory(self) -> None:
        """Meets the other ranks, and checks the layout. The trainer's setup then places the state."""
        self._set_up("optimize_memory")

    def calculate_memory_savings(self) -> float:
        """Returns the GB that offloading takes off a GPU. On a CPU they stay in the same memory."""
        return self._plan.footprint(self.model).on_host / 1e9

    def get_memory_usage(self) -> dict[str, float]:
        """Returns the GB of a rank's state and, once that is allocated, of all its tensors."""
        usage = gigabytes_of(self._plan.footprint(self.model))
        if engine := self._plan.engine:
            counts = engine.session.statistics()
            usage |= {"allocated_gb": counts["held_bytes"] / 1e9, "peak_gb": counts["peak_bytes"] / 1e9}
        return usage
