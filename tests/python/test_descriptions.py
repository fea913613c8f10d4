"""What the package says and refuses in one process."""

import gc
import math
import subprocess
import sys
import weakref

import pytest
import torch
from support.modules import Encoder, language_model, made, own_rows, train, trainer_for
from torch import nn

import deepscale
from deepscale import UsageError
from deepscale.layers import find_layers


def test_a_thousand_gpus_are_described_and_not_set_up():
    trainer = deepscale.DistributedTrainer(
        nn.Linear(4, 2), num_gpus=1000, batch_size_per_gpu=4, gradient_accumulation_steps=8
    )
    assert (
        trainer.calculate_effective_batch_size()
        == trainer.get_training_stats()["effective_batch_size"]
        == 32000
    )
    with pytest.raises(UsageError, match=r"call setup_distributed_training\(\) first"):
        trainer.train_step(torch.ones(32, 4), torch.zeros(32, dtype=torch.long))
    with pytest.raises(UsageError, match="num_gpus is 1000, and the number of ranks is 1"):
        trainer.setup_distributed_training()
    assert deepscale.get_device_info()["cuda_device_count"] == torch.cuda.device_count()


def test_too_few_devices_leave_a_model_that_knows_its_partition():
    parallel = deepscale.ModelParallel(Encoder(), device_ids=[0, 1, 2]).setup_model_parallel()
    assert [len(names) for names in parallel.partition] == [2, 1, 1]
    with pytest.raises(
        UsageError, match=r"3 devices \(0: encoder.layers.0 to encoder.layers.1; 1: encoder.layers.2; 2"
    ):
        parallel(torch.zeros(1, 6, dtype=torch.long))


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (
            lambda m: deepscale.PipelineParallel(m, 1).forward_pipeline(torch.ones(1)),
            r"call setup_pipeline\(\) first",
        ),
        (
            lambda _: deepscale.LLMTrainer("70B").train_on_batch(torch.ones(1)),
            r"call setup_llm_training\(\) first",
        ),
        (lambda _: deepscale.LLMTrainer("71B"), "71B"),
        (lambda m: deepscale.PipelineParallel(m, 2).setup_pipeline(), "need a multiple of 2 ranks, not 1"),
        (lambda m: deepscale.PipelineParallel(m, 0), "num_stages must be a whole number from 1, not 0"),
        (lambda m: deepscale.ModelSharding(m, "rows", 2), "sharding_strategy must be 'tensor_parallel'"),
        (lambda m: deepscale.ZeroOptimizer(m, 1, partition_gradients=True), "contradicts stage 1"),
        (lambda m: deepscale.MemoryOptimizer(m, True, cpu_offload=False), "nowhere to offload to"),
        (
            lambda m: deepscale.DistributedTrainer(m, optimizer=torch.optim.SGD(m.parameters())),
            "must be a deepscale.AdamW",
        ),
        (
            lambda m: deepscale.DistributedTrainer(m, optimizer=deepscale.AdamW(schedule="cosine")),
            "needs the trainer's steps",
        ),
        (lambda _: deepscale.AdamW(lr=float("nan")), "lr must be a number from 0"),
        (lambda m: trainer_for(m, layers="blocks"), "the model has no 'blocks'"),
        (lambda m: trainer_for(m.to("meta")), "is on the meta device"),
        (lambda m: trainer_for(m.requires_grad_(False)), "no parameter that requires a gradient"),
        (
            lambda m: trainer_for(m, batch_size_per_gpu=3),
            "a batch of 8 does not divide into micro-batches of 3",
        ),
        (
            lambda m: (deepscale.ZeroOptimizer(m, 3), trainer_for(nn.Sequential(m))),
            "Wrap the model before describing it",
        ),
        (lambda m: trainer_for(m, loss_fn=nn.Linear(1, 1)), "loss_fn has parameters"),
        (lambda m: (trainer_for(m), deepscale.ZeroOptimizer(m, 3)), "ZeroOptimizer comes too late"),
    ],
)
def test_mistakes_are_named(mistake, text):
    with pytest.raises(UsageError, match=text):
        mistake(Encoder())


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda model: model.load_state_dict(Encoder().state_dict()), "was changed"),
        (lambda model: model.float(), "was moved or converted"),
        (lambda model: model.positions.requires_grad_(), "positions was unfrozen"),
        (lambda model: setattr(model, "gain", nn.Parameter(torch.ones(()))), "gain was replaced"),
        (lambda model: model.add_module("more", nn.Linear(1, 1)), "more.bias was added"),
    ],
)
def test_what_the_optimizer_would_miss_is_refused(change, text):
    trainer = trainer_for(Encoder(), precision="bf16")
    train(trainer, 1)
    change(trainer.model)
    with pytest.raises(UsageError, match=text):
        train(trainer, 2)


def test_a_backward_pass_of_ones_own_is_refused_and_changes_nothing():
    trainer, undisturbed = trainer_for(made(Encoder)), trainer_for(made(Encoder))
    with pytest.raises(RuntimeError, match="outside of a step"):
        trainer.model(own_rows(trainer, 0)[0]).sum().backward()
    assert train(trainer, 2) == train(undisturbed, 2)


def test_a_micro_batch_has_its_own_texts_and_its_inputs_unrounded():
    class Noting(nn.Linear):
        def forward(self, times, names, sizes):
            seen.append((times.flatten().tolist(), names, sizes))
            return super().forward(times)

    seen = []
    trainer = trainer_for(Noting(1, 2), global_batch_size=4, batch_size_per_gpu=2, precision="bf16")
    trainer.train_step(
        (torch.arange(997.0, 1001)[:, None], list("abcd"), [1, 2, 3]), torch.tensor([0, 1, 0, 1])
    )
    assert seen == [([997, 998], ["a", "b"], [1, 2, 3]), ([999, 1000], ["c", "d"], [1, 2, 3])]
    assert math.isnan(trainer.evaluate((torch.ones(1, 1), "", ""), torch.tensor([-100])))


def test_micro_batches_weigh_as_much_as_the_loss_counts_in_them():
    inputs, labels = torch.randn(8, 2), torch.tensor([0, 0, 0, 1, 2, 1, 1, 2])
    loss = nn.CrossEntropyLoss(ignore_index=0)
    for settings in ({"loss_fn": loss}, {"loss_fn": loss.forward, "count_targets": torch.count_nonzero}):
        model = nn.Linear(2, 3)
        wanted = loss(model(inputs), labels).item()
        assert trainer_for(model, batch_size_per_gpu=4, **settings).train_step(
            inputs, labels
        ) == pytest.approx(wanted)


def test_layers_are_found_or_named():
    def pairs():
        return nn.ModuleList(nn.ModuleList([nn.Linear(1, 1), nn.GELU(), nn.LayerNorm(1)]) for _ in range(2))

    model = nn.Sequential(nn.Embedding(2, 1), nn.ModuleDict({"deep": Encoder()}), nn.Linear(1, 1))
    assert list(find_layers(model, None, False)) == [f"1.deep.encoder.layers.{i}" for i in range(4)]
    assert list(find_layers(pairs(), None, False)) == ["0.0", "0.2", "1.0", "1.2"]
    assert list(find_layers(pairs(), nn.LayerNorm, False)) == ["0.2", "1.2"]
    assert list(find_layers(model, ["2", "1.deep.encoder", "1.deep.encoder.layers"], False)) == [
        "2",
        "1.deep.encoder",
    ]


def test_attention_is_cut_in_pairs_only_between_heads():
    cuts = deepscale.ModelSharding(language_model("granite"), num_shards=4).get_shard_info()["cuts"]
    assert [cuts[f"model.layers.0.{name}_proj"] for name in ("self_attn.k", "mlp.up", "mlp.down")] == [
        "gathered",
        "outputs",
        "inputs",
    ]


def test_a_model_and_its_trainer_are_freed():
    trainer = trainer_for(Encoder(), stage=3)
    train(trainer, 1)
    alive = [weakref.ref(each) for each in (trainer.model, trainer.model.gain)]
    del trainer
    gc.collect()
    assert [each() for each in alive] == [None, None]


def test_importing_changes_nothing_and_another_pytorch_is_named():
    script = """
import os, signal, sys, threading, torch
def state():
    threads = torch.get_num_threads(), len(os.listdir("/proc/self/task"))
    return dict(os.environ), signal.getsignal(15), sys.excepthook, threads, torch.get_rng_state().tolist()
version, torch.__version__ = torch.__version__, "1.2.3+cpu"
try:
    import deepscale
except ImportError as error:
    print(error)
torch.__version__, before = version, state()
import deepscale
assert state() == before
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("\n") == 1 and "this is torch 1.2.3+cpu: pip install torch==" in printed
