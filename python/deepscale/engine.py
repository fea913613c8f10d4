"""A model that has been laid out on the ranks."""

import dataclasses
import math
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch

from . import _C, process
from .batches import IGNORED, Batch, describe
from .errors import UsageError
from .plan import BuiltinModel, Options, Plan

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Engine:
    """What both kinds of model have. All ranks make one together, and make the same calls."""

    session: _C.Session

    def __init__(self, plan: Plan, description: list[str]) -> None:
        """`description` is of the model, and must be the same on all ranks."""
        world = process.world()
        options = plan.options()
        self.device = world.device
        self.options: Options = dataclasses.replace(
            options, precision=options.precision or ("bf16" if self.device.type == "cuda" else "fp32")
        )
        self.dtype = DTYPES[str(self.options.precision)]
        self.whole_shapes: dict[str, torch.Size] = {}
        self.tensor_rank, self.data_rank, self.stage_number = _C.coordinates_of(options.native(), world.rank)
        self.has_trainer = False
        world.check_alike(description, "the ranks have different models")
        settings = [f"{name}={value}" for name, value in vars(self.options).items()]
        world.check_alike(settings, "the ranks have different settings")
        self.plan = plan
        plan.engine_ref = weakref.ref(self)

    def begin(
        self, call: str, batch: Callable[[], Batch], count: Callable[[Batch], float]
    ) -> tuple[Batch, list[float]]:
        """Reads and checks a batch on all ranks. Returns it with each data-parallel rank's `count`."""
        with process.checked_together(call) as checked:
            own = batch()
            checked.value = count(own)
        tensor, data = self.options.tensor, self.options.data
        if len(checked.values) > data:
            with process.checked_together(call) as compared:
                compared.value = own.checksum()
            for rank, checksum in enumerate(compared.values):
                if checksum != compared.values[first := rank // tensor % data * tensor]:
                    raise UsageError(
                        f"ranks {first} and {rank} share a copy of the model, and were given different "
                        "batches. "
                        "Choose a rank's samples by the trainer's data_rank and data_ranks"
                    )
        return own, checked.values[: data * tensor : tensor]

    def train(self, call: str, data: Any, labels: Any, rate: float | None) -> _C.StepResult:
        raise NotImplementedError

    def evaluate(self, data: Any, labels: Any) -> float:
        raise NotImplementedError

    def forward(self, call: str, data: Any) -> Any:
        raise NotImplementedError

    def state_dict(self, keeps: bool) -> dict[str, Any]:
        return self.session.whole_weights(keeps)

    def close(self) -> None:
        self.plan.engine_ref = lambda: None
        del self.session


class BuiltinEngine(Engine):
    def __init__(self, model: BuiltinModel, plan: Plan) -> None:
        super().__init__(plan, [model.source.structure])
        self.vocabulary = model.source.vocabulary
        self.longest = math.inf
        self.session = _C.Session.of_llm(process.world(), self.options.native(), model.source)

    def read(self, data: Any, labels: Any, rows: int | None = None) -> Batch:
        """As the runtime takes it: the tokens, which of them are targets, and their positions."""
        given = Batch.of(data if isinstance(data, Mapping) else {"input_ids": data}, labels)
        tokens = given.kwargs.get("input_ids")
        if unknown := given.kwargs.keys() - {"input_ids", "attention_mask", "position_ids"}:
            raise UsageError(
                "a batch has input_ids, and may have labels, attention_mask and position_ids, not "
                f"{min(unknown)}"
            )
        if (
            not isinstance(tokens, torch.Tensor)
            or tokens.dim() != 2
            or tokens.is_floating_point()
            or tokens.size(1) < 2
        ):
            raise UsageError(
                f"the tokens are {describe(tokens)}, and must be integers [rows, length], at least two long"
            )
        given.rows(rows)
        for name, each in (
            given.kwargs | {"labels": tokens if given.labels is None else given.labels}
        ).items():
            if not isinstance(each, torch.Tensor) or each.shape != tokens.shape:
                raise UsageError(f"{name} is {describe(each)}, and input_ids is {describe(tokens)}")
        given = given.map(lambda each: each.to("cpu", torch.int64))
        tokens, positions = given.kwargs["input_ids"], given.kwargs.get("position_ids")
        if tokens.size(1) > self.longest + 1:
            raise UsageError(f"the rows have {tokens.size(1)} tokens, and sequence_length is {self.longest}")
        if ((tokens < 0) | (tokens >= self.vocabulary)).any():
            raise UsageError(f"a token is outside the model's vocabulary of {self.vocabulary}")
        is_target = (
            torch.ones_like(tokens, dtype=torch.bool) if given.labels is None else given.labels != IGNORED
        )
        if given.labels is not None and (is_target & (given.labels != tokens)).any():
            raise UsageError(
                f"labels must be the input_ids, or {IGNORED} for a token that is no target. The model "
                "shifts them"
            )
        if (seen := given.kwargs.get("attention_mask")) is not None:
            is_target &= seen != 0
            if (seen[:, 1:] > seen[:, :-1]).any() and positions is None:  # padded on the left
                positions = (seen.cumsum(1) - 1).clamp(min=0)
        if positions is not None:
            is_target &= positions != 0
        return Batch((tokens, is_target, positions), {}, None)

    def train(self, call: str, data: Any, labels: Any, rate: float | None) -> _C.StepResult:
        rows = self.options.local_batch_size
        batch, counts = self.begin(
            call, lambda: self.read(data, labels, rows), lambda own: own.args[0][:, 1:].numel()
        )
        tokens, is_target, positions = batch.args
        return self.session.train_llm(tokens, is_target, positions, sum(counts), rate)

    def begin_evenly(self, call: str, batch: Callable[[], Batch]) -> Batch:
        own, rows = self.begin(call, batch, Batch.rows)
        if len(set(rows)) > 1:
            raise UsageError(
                f"{call} of a built-in model takes as many rows on each rank, not {min(rows):g} and "
                f"{max(rows):g}"
            )
        return own

    def evaluate(self, data: Any, labels: Any) -> float:
        return self.session.evaluate_llm(*self.begin_evenly("evaluate", lambda: self.read(data, labels)).args)

    def forward(self, call: str, data: Any) -> Any:
        tokens, _, positions = self.begin_evenly(call, lambda: self.read(data, None)).args
        if positions is not None or self.options.tensor > 1:
            raise UsageError(
                f"{call} of a built-in model takes no positions, left padding or shards. Use evaluate"
            )
        return self.session.forward_llm(tokens)
