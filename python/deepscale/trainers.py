"""The two trainers."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import torch
from torch import nn

from . import _C, process
from .batches import LossFunction, Objective
from .engine import BuiltinEngine, Engine
from .errors import UsageError
from .layers import Layers
from .module_engine import ModuleEngine, engine_for
from .plan import BuiltinModel, Described, Model, Training, gigabytes_of
from .settings import AdamW, GradientScaling, Precision, check_choice, check_count, check_number

Path = str | os.PathLike[str]


class DistributedTrainer(Described):
    """Trains a module on one process for each GPU, or on CPUs. Every rank makes the same calls.

    A step has `batch_size_per_gpu * gradient_accumulation_steps * num_gpus` samples, however the model is
    split. `ZeroOptimizer`, `MemoryOptimizer`, `PipelineParallel` and `ModelSharding` say how it is.

    Args:
        num_gpus: The number of ranks. Without it, as many as were started.
        batch_size_per_gpu: The samples that pass through the model at a time.
        global_batch_size: The samples of a step, in place of `gradient_accumulation_steps`. It holds for any
            number of ranks.
        optimizer: The settings of AdamW.
        loss_fn: From the model's output and the labels to their mean loss. Without it, a model that takes
            `labels` gives its own loss, and any other gets cross-entropy over its last dimension.
        count_targets: From some rows' labels to how many terms their mean loss has, which is their weight in
            the step's. Without it, integer labels count unless they are -100 or the `ignore_index` of
            `loss_fn`, and otherwise rows do. Give it if your own code shifts or masks the labels.
        precision: Without it, "bf16" on GPUs and "fp32" on CPUs. With 16 bits the model is converted and
            runs under autocast. The optimizer keeps what it trains in fp32.
        gradient_scaling: The loss scale, which implies "fp16".
        steps: The length of the run, for the schedule and the job's progress.
        layers: Those that are gathered, or dealt to stages, as one. Without it, a `ModuleList`'s.
        find_unused_parameters: Lets a rank leave out a parameter that another one uses.
        seed: For dropout, which then depends on the step and the sample alone.
        output_dir: The folder or `s3://` URL in which it keeps metrics and checkpoints, and from which it
            resumes. Without it, that of the job, if the script runs as one. False turns that off.
        checkpoint_every: The steps between those checkpoints.
        checkpoints_kept: How many of them stay.
    """

    _setup_call = "setup_distributed_training"

    def __init__(
        self,
        model: Model,
        num_gpus: int | None = None,
        batch_size_per_gpu: int = 1,
        gradient_accumulation_steps: int = 1,
        *,
        global_batch_size: int | None = None,
        optimizer: AdamW | None = None,
        loss_fn: LossFunction | None = None,
        count_targets: Callable[[Any], int] | None = None,
        precision: Precision | None = None,
        gradient_scaling: GradientScaling | None = None,
        gradient_checkpointing: bool = False,
        steps: int | None = None,
        layers: Layers | None = None,
        find_unused_parameters: bool = False,
        seed: int = 0,
        output_dir: Path | Literal[False] | None = None,
        checkpoint_every: int = 100,
        checkpoints_kept: int = 3,
    ) -> None:
        super().__init__(model)
        optimizer = optimizer or AdamW()
        if not isinstance(optimizer, AdamW):
            raise UsageError(
                "optimizer must be a deepscale.AdamW, not "
                f"{type(optimizer).__module__}.{type(optimizer).__name__}"
            )
        if optimizer.schedule != "constant" and steps is None:
            raise UsageError(f"the schedule {optimizer.schedule!r} needs the trainer's steps")
        if global_batch_size is not None and gradient_accumulation_steps != 1:
            raise UsageError("give global_batch_size or gradient_accumulation_steps, not both")
        check_choice(
            "precision", precision, ("fp16", None) if gradient_scaling else ("fp32", "bf16", "fp16", None)
        )
        if isinstance(self.model, BuiltinModel) and (
            loss_fn or count_targets or layers or find_unused_parameters
        ):
            raise UsageError("loss_fn, count_targets, layers and find_unused_parameters are for modules")
        if isinstance(loss_fn, nn.Module) and any(each.requires_grad for each in loss_fn.parameters()):
            raise UsageError(
                "loss_fn has parameters, which would not be trained. Make it a part of the model"
            )
        if (
            gradient_checkpointing
            and isinstance(self.model, nn.Module)
            and not hasattr(self.model, "gradient_checkpointing_enable")
        ):
            raise UsageError(
                "gradient_checkpointing is for transformers models. In others, use torch.utils.checkpoint"
            )
        self._training = Training(
            ranks=None if num_gpus is None else check_count("num_gpus", num_gpus),
            batch_size=check_count("batch_size_per_gpu", batch_size_per_gpu),
            accumulation_steps=check_count("gradient_accumulation_steps", gradient_accumulation_steps),
            global_batch_size=None
            if global_batch_size is None
            else check_count("global_batch_size", global_batch_size),
            steps=None if steps is None else check_count("steps", steps),
            optimizer=optimizer,
            precision="fp16" if gradient_scaling else precision,
            gradient_scaling=gradient_scaling or GradientScaling(),
            recompute=bool(gradient_checkpointing),
            seed=check_count("seed", seed, least=0, most=2**63 - 1),
            allows_uneven_use=bool(find_unused_parameters),
        )
        self._saving = (
            check_count("checkpoint_every", checkpoint_every),
            check_count("checkpoints_kept", checkpoints_kept),
        )
        self._plan.describe(self, layers, training=self._training)
        self._loss = loss_fn, count_targets
        self._output_dir = output_dir
        self._own_engine: Engine | None = None
        self._attendant: process.Attendant | None = None
        self._last: _C.StepResult | None = None
        self.batch_size_per_gpu = batch_size_per_gpu

    @property
    def num_gpus(self) -> int:
        return self._training.ranks or process.rank_and_size()[1]

    @property
    def effective_batch_size(self) -> int:
        """The samples of a step, over all ranks."""
        training = self._training
        return training.global_batch_size or training.batch_size * training.accumulation_steps * self.num_gpus

    def calculate_effective_batch_size(self) -> int:
        """Returns the samples of a step, over all ranks."""
        return self.effective_batch_size

    @property
    def gradient_accumulation_steps(self) -> int:
        return max(1, self.effective_batch_size // (self._training.batch_size * self.num_gpus))

    @property
    def rank(self) -> int:
        return process.rank_and_size()[0]

    @property
    def data_ranks(self) -> int:
        """The number of copies of the model, each of which takes other samples."""
        return self._plan.options().data

    @property
    def data_rank(self) -> int:
        """The copy that this rank belongs to. All its ranks must be given the same batch."""
        return _C.coordinates_of(self._plan.options().native(), self.rank)[1]

    @property
    def local_batch_size(self) -> int:
        """The rows that this rank gives to each step."""
        return self.effective_batch_size // self.data_ranks

    @property
    def step(self) -> int:
        """The steps that have been made, in this process or before it resumed."""
        return self._engine.session.statistics()["step"]

    @property
    def device(self) -> torch.device:
        return self._engine.device

    @property
    def _engine(self) -> Engine:
        if self._own_engine is None:
            raise UsageError(f"call {self._setup_call}() first")
        return self._own_engine

    def setup_distributed_training(self) -> None:
        """Meets the other ranks, lays the model out, and resumes if the output folder has a checkpoint.

        All ranks start from the weights of the first that holds them.
        """
        if self._own_engine:
            return
        self._plan.describe(self, training=self._training)
        given = process.jobs_folder() if self._output_dir is None else self._output_dir
        folder = process.lasting_place(given) if given else ""
        is_jobs = process.is_jobs_folder(folder)
        with process.checked_together(self._setup_call):
            if self._plan.engine and self._plan.engine.has_trainer:
                raise UsageError("the model has a trainer already. Call close() on that one first")
            if isinstance(self.model, nn.Module):
                if not any(each.requires_grad for each in self.model.parameters()):
                    raise UsageError("the model has no parameter that requires a gradient")
                if self._training.recompute:
                    self.model.gradient_checkpointing_enable(
                        gradient_checkpointing_kwargs={"use_reentrant": False}
                    )
        engine = engine_for(self.model, self._plan)
        if is_jobs:
            process.claim_jobs_folder()
        process.world().check_alike(
            [repr(folder), repr(self._saving)], "the ranks have different output settings"
        )
        if isinstance(engine, ModuleEngine):
            engine.objective = Objective(self.model, *self._loss)
            if not any(module.training for module in self.model.modules()):  # as from_pretrained leaves it
                self.model.train()
        engine.session.start(folder, is_jobs, *self._saving)
        engine.has_trainer = True
        self._own_engine = engine
        if folder:
            self._attendant = process.Attendant(engine.session, engine)

    def train_step(self, data: Any, labels: Any = None, *, lr: float | None = None) -> float:
        """Makes one update from this rank's `local_batch_size` rows, and returns all ranks' mean loss.

        `data` is the model's argument, a tuple of several, or a dict of keyword arguments, which may hold the
        `labels`. Tensors are cut into micro-batches along their first dimension and moved to the device.
        Labels of -100 do not count. `lr` takes the place of the schedule for this step.

        With an output folder, SIGTERM on any rank makes this save the step and raise `SystemExit`.
        """
        return self._train("train_step", data, labels, lr)

    def _train(self, call: str, data: Any, labels: Any, lr: float | None) -> float:
        if lr is not None:
            check_number("lr", lr)
        self._last = self._engine.train(call, data, labels, lr)
        if self._last.stop_requested:
            self._stop()
        return self._last.loss

    def _stop(self) -> None:
        self._leave()
        raise SystemExit(_C.EXIT_STOPPED)

    def _leave(self) -> None:
        if self._attendant:
            self._attendant.leave()
        self._attendant = None

    def evaluate(self, data: Any, labels: Any = None) -> float:
        """Returns the mean loss over all ranks' rows, of which there may be any number, without training."""
        loss = self._engine.evaluate(data, labels)
        if self._engine.session.stops_between_steps():
            self._stop()
        return loss

    def get_training_stats(self) -> dict[str, Any]:
        """Returns the layout and, once there is a step, its figures. It needs no other rank."""
        options = self._plan.options()
        stats: dict[str, Any] = {
            "num_gpus": self.num_gpus,
            "effective_batch_size": self.effective_batch_size,
            "data_parallel": options.data,
            "tensor_parallel": options.tensor,
            "pipeline_parallel": options.pipeline,
            "zero_stage": options.zero_stage,
        }
        counts = self._own_engine.session.statistics() if self._own_engine else {}
        stats |= {name: counts.get(name, 0) for name in ("step", "skipped_steps", "samples")}
        stats["peak_memory_gb"] = counts.get("peak_bytes", 0) / 1e9
        if last := self._last:
            stats |= {
                "loss": last.loss,
                "grad_norm": last.gradient_norm,
                "learning_rate": last.learning_rate,
                "loss_scale": last.loss_scale,
                "samples_per_second": self.effective_batch_size / last.seconds,
            }
        return stats

    def save_checkpoint(self, path: Path | None = None) -> str:
        """Adds this step to a folder or `s3://` URL that all ranks share, or else to the output folder.

        The checkpoint has the weights, the buffers and the optimizer. Returns where it is.
        """
        session = self._engine.session
        folder = "" if path is None else process.lasting_place(path)
        process.meet_at("save_checkpoint")
        process.world().check_alike([repr(folder)], "the ranks must save to one folder")
        return session.save(folder)

    def load_checkpoint(self, path: Path) -> int:
        """Goes on from a checkpoint, or from a folder's newest, in whatever layout it was saved.

        Returns its step. It does nothing if the trainer has just resumed from that step or a later one.
        """
        session = self._engine.session
        process.meet_at("load_checkpoint")
        session.load(process.lasting_place(path))
        return self.step

    def state_dict(self, rank0_only: bool = False) -> dict[str, Any]:
        """Returns the whole model's state on the CPU, as a fresh model's `load_state_dict` takes it.

        All ranks call it. With `rank0_only` the others get an empty dict.
        """
        engine = self._engine
        process.meet_at("state_dict")
        return engine.state_dict(self.rank == 0 or not rank0_only)

    @contextlib.contextmanager
    def gathered(self) -> Iterator[None]:
        """Under ZeRO stage 3, makes the parameters whole on all ranks, as `generate` needs them.

        At any stage, what all ranks change in them meanwhile is kept.
        """
        if not isinstance(engine := self._engine, ModuleEngine):
            raise UsageError("gathered() is for your own modules. Use state_dict()")
        with engine.gathered():
            yield

    def finish(self) -> None:
        """Saves the last step to the output folder, if there is one. The end of the script does so too."""
        session = self._engine.session
        process.meet_at("finish")
        self._leave()
        session.finish()

    def close(self) -> None:
        """Finishes, frees the trainer's memory, and leaves every rank the whole, plain model on its CPU.

        The model can then be changed, copied, or given to another trainer.
        """
        self.finish()
        self._engine.close()
        self._own_engine = None


class LLMTrainer(DistributedTrainer):
    """Trains one of the built-in decoders, as a job's `train` does. It allocates nothing until it is set up.

    Args:
        model_size: A preset such as "70B", a Hugging Face folder, or the fields of a config.json.
        sequence_length: The most tokens that the model sees at a time.
        gradient_checkpointing: Recomputes each layer in the backward pass.
        settings: As for `DistributedTrainer`. The optimizer's defaults are those of a job, at a constant
            rate.
    """

    _setup_call = "setup_llm_training"

    def __init__(
        self,
        model_size: Path | Mapping[str, Any],
        num_gpus: int | None = None,
        sequence_length: int = 2048,
        batch_size_per_gpu: int = 1,
        gradient_checkpointing: bool = False,
        **settings: Any,
    ) -> None:
        self.model_size = model_size
        self.sequence_length = check_count("sequence_length", sequence_length)
        self.gradient_checkpointing = gradient_checkpointing
        settings.setdefault(
            "optimizer", AdamW(3e-4, (0.9, 0.95), weight_decay=0.1, decay_vectors=False, max_grad_norm=1.0)
        )
        super().__init__(
            BuiltinModel(model_size),
            num_gpus,
            batch_size_per_gpu,
            gradient_checkpointing=gradient_checkpointing,
            **settings,
        )

    def setup_llm_training(self) -> None:
        """Meets the other ranks, makes this rank's part of the model, and resumes if it can."""
        self.setup_distributed_training()

    def train_on_batch(self, batch: Any, *, lr: float | None = None) -> float:
        """Makes one update from `local_batch_size` rows of tokens, and returns the loss.

        Each token predicts the next. `batch` is the tokens, or a dict of `input_ids` and any of `labels`,
        `attention_mask` and `position_ids`.
        """
        return self._train("train_on_batch", batch, None, lr)

    def _train(self, call: str, data: Any, labels: Any, lr: float | None) -> float:
        if isinstance(engine := self._engine, BuiltinEngine):
            engine.longest = self.sequence_length
        return super()._train(call, data, labels, lr)

    def get_model_size_info(self) -> dict[str, Any]:
        """Returns the model's size, and the memory that its state takes on a rank in the layout so far."""
        return {
            "model_size": self.model_size,
            "total_parameters": self.model.num_parameters(),
            "layers": self.model.source.layers,
            "num_gpus": self.num_gpus,
            "tokens_per_step": self.effective_batch_size * self.sequence_length,
            **gigabytes_of(self._plan.footprint(self.model)),
        }
