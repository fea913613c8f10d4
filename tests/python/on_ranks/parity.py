"""Every layout gives the losses, gradient norms and weights of plain PyTorch."""

import copy
import gc

import pytest
import torch
from support.modules import (
    RANKS,
    Encoder,
    Wayward,
    assert_same_weights,
    batch_of,
    language_model,
    made,
    own_rows,
    plain_loss,
    train,
    train_plainly,
    trainer_for,
    with_adapters,
)

import deepscale

STAGES = [{"stage": stage} for stage in range(4)]
SPLITS = [
    {"stages": 2},
    {"shards": 2, "stage": 1},
    {"stages": 2, "stage": 3, "offload": True},
    {"shards": 2, "stage": 3},
    {"stages": 2, "shards": 2, "stage": 2},
    {"stages": 4, "stage": 1},
]
LAYOUTS = STAGES + [each for each in SPLITS if RANKS % (each.get("stages", 1) * each.get("shards", 1)) == 0]


def check(model, steps=3, **settings):
    wanted, figures = train_plainly(model, steps)
    trainer = trainer_for(model, **settings)
    assert train(trainer, steps) == pytest.approx(figures, rel=2e-5)
    assert_same_weights(trainer, wanted)
    return trainer, wanted


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_an_encoder(layout):
    trainer, wanted = check(made(Encoder), batch_size_per_gpu=2 if RANKS < 4 else 1, **layout)
    tokens, labels = batch_of(9)
    uneven = [
        each[: 7 - trainer.data_ranks].tensor_split(trainer.data_ranks)[trainer.data_rank]
        for each in (tokens, labels)
    ]
    rows = 7 - trainer.data_ranks  # on four ranks, one has none
    assert trainer.evaluate(*uneven) == pytest.approx(
        plain_loss(wanted, tokens[:rows], labels[:rows]).item(), rel=1e-4
    )


@pytest.mark.parametrize("layout", LAYOUTS[3:] if RANKS > 1 else STAGES, ids=str)
def test_transformers(layout):
    check(made(lambda: language_model("granite", tie_word_embeddings=True, attention_bias=True)), 2, **layout)


@pytest.mark.parametrize("layout", [LAYOUTS[1], LAYOUTS[3], LAYOUTS[-1]], ids=str)
def test_peft_with_recomputing(layout):
    check(made(lambda: with_adapters(language_model("olmo2"))), gradient_checkpointing=True, **layout)


ROUTES = {
    "in order": lambda _: range(4),
    "backwards and twice": lambda _: [3, 2, 1, 0, 2],
    "by the sample": lambda token: [0, 1, 2, 3] if token % 3 == 0 else [[3, 1, 1, 0, 2], [2]][token % 2],
}


@pytest.mark.parametrize("stage", range(4))
@pytest.mark.parametrize(
    ("route", "reentrant"), [*((name, None) for name in ROUTES), ("by the sample", False)]
)
def test_layers_that_are_called_in_any_way(route, reentrant, stage):
    check(made(lambda: Wayward(ROUTES[route], reentrant)), 4, stage=stage, find_unused_parameters=True)


@pytest.mark.parametrize("stage", [2, 3])
def test_reentrant_checkpoints(stage):
    check(made(lambda: Wayward(ROUTES["backwards and twice"], True)), stage=stage)


def test_a_loss_of_ones_own_and_a_hook_on_a_gradient():
    def make():
        model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.ReLU(inplace=True), torch.nn.Linear(8, 2))
        model[0].weight.register_hook(lambda gradient: gradient * torch.tensor([1.0, 0.0, 1.0]))
        return model

    plain, model = made(make), made(make)
    inputs, targets = torch.randn(8, 3), torch.randn(8, 2)
    torch.nn.functional.mse_loss(plain(inputs), targets).backward()
    torch.optim.AdamW(plain.parameters(), lr=0.2).step()
    trainer = trainer_for(model, 3, min(RANKS, 2), loss_fn=torch.nn.functional.mse_loss, optimizer=None)
    rows = [each.chunk(trainer.data_ranks)[trainer.data_rank] for each in (inputs, targets)]
    trainer.train_step(rows[0].numpy(), rows[1], lr=0.2)
    assert_same_weights(trainer, plain)


@pytest.mark.parametrize("stage", [0, 2])
def test_a_gradient_that_fills_its_bucket(stage):
    def make():
        return torch.nn.Sequential(*(torch.nn.Linear(16, 16, bias=False) for _ in range(2)))

    plain, model = made(make), made(make)
    inputs, labels = torch.randn(8, 16), torch.arange(8)
    torch.nn.functional.cross_entropy(plain(inputs), labels).backward()
    trainer = trainer_for(model, stage)
    trainer.train_step(*(each.chunk(RANKS)[trainer.rank] for each in (inputs, labels)))
    norm = torch.nn.utils.clip_grad_norm_(plain.parameters(), 1).item()
    assert trainer.get_training_stats()["grad_norm"] == pytest.approx(norm, rel=1e-5)


class WithTeacher(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(3, 3) for _ in range(2))
        self.layers[1].requires_grad_(False)

    def forward(self, inputs):
        student, teacher = self.layers
        teacher.weight.data.lerp_(student.weight.data, 0.5)
        return (student(inputs) - teacher(inputs)).square().mean()


@pytest.mark.parametrize("stage", [1, 3])
def test_what_is_written_to_the_weights_is_kept(stage):
    plain, model, inputs = made(WithTeacher), made(WithTeacher), torch.randn(RANKS, 3)
    optimizer = torch.optim.AdamW(plain.parameters())
    trainer = trainer_for(model, stage, offload=stage == 1, global_batch_size=RANKS, optimizer=None)
    for _ in range(2):
        plain(inputs).backward()
        optimizer.step()
        optimizer.zero_grad()
        trainer.train_step(inputs[trainer.rank][None])
        with trainer.gathered():
            for each in (plain, model):
                each.layers[0].weight.data.clamp_(-0.1, 0.1)
    assert_same_weights(trainer, plain)


def test_a_closed_trainer_leaves_a_plain_model_that_can_be_trained_again():
    model, (tokens, _) = made(Encoder), batch_of(0)
    wanted, _ = train_plainly(model, 1)
    trainer = trainer_for(model, 3, max(1, RANKS // 2), min(RANKS, 2))
    train(trainer, 1)
    trainer.close()
    torch.testing.assert_close(copy.deepcopy(model)(tokens), wanted(tokens), rtol=1e-4, atol=1e-4)
    check(model, 1, stage=2, stages=min(RANKS, 2))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_sixteen_bits_stay_close(precision):
    model = made(lambda: language_model("granite"))
    _, figures = train_plainly(model, 2)
    scaling = deepscale.GradientScaling(2.0**40, backoff_factor=0.001) if precision == "fp16" else None
    trainer = trainer_for(model, 3, precision=precision, gradient_scaling=scaling)
    while scaling and trainer.step == trainer.get_training_stats()["skipped_steps"]:
        trainer.train_step(*own_rows(trainer, 0))
    if not scaling:
        trainer.train_step(*own_rows(trainer, 0))
    assert trainer.train_step(*own_rows(trainer, 1)) == pytest.approx(figures[2], rel=0.01)
    assert (trainer.get_training_stats()["skipped_steps"] > 0) == (precision == "fp16")
    assert model.model.rotary_emb.inv_freq.dtype == torch.float32


def test_a_split_model_answers_as_the_whole_does():
    model, (tokens, _) = made(Encoder), batch_of(0)
    wanted = model(tokens)
    pipeline = deepscale.PipelineParallel(model, RANKS, micro_batch_size=3)
    pipeline.setup_pipeline()
    is_last = deepscale.process.world().rank == RANKS - 1
    for run in (
        pipeline.forward_pipeline,
        deepscale.ModelParallel(model, range(RANKS)).setup_model_parallel(),
    ):
        torch.testing.assert_close(run(tokens), wanted if is_last else None)
    torch.testing.assert_close(deepscale.ModelSharding(made(Encoder)).shard_model()(tokens), wanted)


@pytest.mark.parametrize("stage", range(4))
def test_gradients_take_no_memory_between_steps(stage):
    def usage_after_a_step(width):
        model = torch.nn.Linear(width, width)
        deepscale.ZeroOptimizer(model, stage)
        memory = deepscale.MemoryOptimizer(model, offload_optimizer=False)
        trainer = deepscale.DistributedTrainer(model, batch_size_per_gpu=1, loss_fn=torch.nn.MSELoss())
        trainer.setup_distributed_training()
        trainer.train_step(torch.ones(1, width), torch.ones(1, width))
        gc.collect()
        return memory.get_memory_usage()

    small, large = usage_after_a_step(1), usage_after_a_step(1024)
    assert large["allocated_gb"] - small["allocated_gb"] == pytest.approx(
        large["parameters_gb"] + large["optimizer_gb"], rel=0.05
    )


def test_stage_3_holds_a_shard_and_gathers_on_request():
    model, (tokens, _) = made(Encoder), batch_of(0)
    wanted, zero = model(tokens), deepscale.ZeroOptimizer(model, 3)
    planned = zero.get_zero_stats()
    trainer = trainer_for(model, 3, precision="bf16")
    assert zero.get_zero_stats() == pytest.approx(planned, rel=0.35)  # of so small a model, much is padding
    assert planned["optimizer_gb"] * 1e9 * RANKS == pytest.approx(
        12 * (sum(p.numel() for p in model.parameters()) - 96), abs=48
    )
    with pytest.raises(deepscale.UsageError, match="gathered"):
        model.state_dict()
    with trainer.gathered(), torch.no_grad():
        torch.testing.assert_close(model(tokens).float(), wanted, atol=0.1, rtol=0.1)


@pytest.mark.parametrize("layout", [LAYOUTS[3], LAYOUTS[-1]][: min(RANKS, 2)], ids=str)
def test_the_built_in_model_is_that_of_transformers(layout):
    plain = language_model("llama")
    config = {
        name: getattr(plain.config, name)
        for name in (
            "model_type",
            "vocab_size",
            "hidden_size",
            "intermediate_size",
            "num_hidden_layers",
            "num_attention_heads",
            "num_key_value_heads",
        )
    }
    trainer = deepscale.LLMTrainer(config, RANKS, 6, global_batch_size=8)
    deepscale.ZeroOptimizer(trainer.model, layout["stage"])
    deepscale.PipelineParallel(trainer.model, layout.get("stages", 1))
    deepscale.ModelSharding(trainer.model, num_shards=layout.get("shards", 1))
    trainer.setup_llm_training()
    plain.load_state_dict(trainer.state_dict())
    tokens, labels = batch_of(0)
    seen = (torch.arange(6) >= torch.arange(8)[:, None] % 3).long()  # padded on the left
    labels = tokens.masked_fill((labels < 0) | (seen.cumsum(1) < 2), -100)
    batch = {"input_ids": tokens, "attention_mask": seen, "labels": labels}
    wanted = plain(**batch).loss.item()
    own = {name: each.chunk(trainer.data_ranks)[trainer.data_rank] for name, each in batch.items()}
    assert trainer.train_on_batch(own) == pytest.approx(wanted, rel=1e-5)
    assert trainer.evaluate(own) < wanted
