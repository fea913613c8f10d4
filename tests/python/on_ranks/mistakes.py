"""A mistake on one rank is an exception on all, after which they train on as if it had not been made."""

import pytest
import torch
from support.modules import (
    RANK,
    RANKS,
    Encoder,
    Wayward,
    assert_same_weights,
    made,
    own_rows,
    train,
    train_plainly,
    trainer_for,
)
from torch import nn

from deepscale import RankFailed, UsageError

IS_AT_FAULT = RANK == RANKS - 1


def test_different_models_and_settings():
    with pytest.raises(
        UsageError, match=r"different models: rank 0 has weight \[2, 3\] where rank \d has weight \[2, 4\]"
    ):
        trainer_for(nn.Linear(3 + IS_AT_FAULT, 2))
    with pytest.raises(UsageError, match="different settings: rank 0 has zero_stage=0 where"):
        trainer_for(nn.Linear(3, 2), stage=int(IS_AT_FAULT))


@pytest.mark.parametrize("stage", range(4))
def test_a_parameter_that_one_rank_did_not_use(stage):
    trainer = trainer_for(made(lambda: Wayward(lambda _: [0, 1, 3] if IS_AT_FAULT else range(4))), stage)
    with pytest.raises(
        UsageError, match=rf"layers.2.linear.bias got a gradient on rank 0 and none on rank {RANKS - 1}"
    ):
        train(trainer, 1)


class Failing(torch.autograd.Function):
    @staticmethod
    def forward(_context, value):
        return value.clone()

    @staticmethod
    def backward(_context, _gradient):
        raise KeyError("in the backward pass")


@pytest.mark.parametrize(
    "layout", [{"stage": 0}, {"stage": 2}, {"stage": 3}, {"stages": 2, "stage": 3}], ids=str
)
def test_batches_of_the_wrong_shape_and_a_model_that_raises(layout):
    model = made(Encoder)
    wanted, figures = train_plainly(model, 3)
    trainer = trainer_for(model, **layout)
    train(trainer, 1)
    tokens, labels = own_rows(trainer, 1)

    with pytest.raises(
        UsageError, match=rf"data has the shape \[1, 6\], and a step takes local_batch_size = {len(tokens)}"
    ):
        trainer.train_step(tokens[:1] if IS_AT_FAULT else tokens, labels)
    is_in_last_copy = trainer.data_rank == trainer.data_ranks - 1
    with pytest.raises(
        UsageError, match=r"output is a tensor \[1, 6, 24\] of float32, and the labels are a tensor \[1, 5\]"
    ):
        trainer.train_step(tokens, labels[:, 1:] if is_in_last_copy else labels)
    with pytest.raises(RuntimeError, match="must match the size"):
        trainer.train_step(tokens[:, 1:] if is_in_last_copy else tokens, labels)
    for hook, text in [
        (lambda *_: {}["forward"], "forward"),
        (lambda _m, _i, out: Failing.apply(out), "backward"),
    ]:
        handle = model.encoder.layers[2].linear1.register_forward_hook(
            hook if IS_AT_FAULT else lambda *_: None
        )
        with pytest.raises(
            KeyError if IS_AT_FAULT else RankFailed,
            match=text if IS_AT_FAULT else rf"rank {RANKS - 1}: KeyError.*{text}",
        ):
            trainer.train_step(tokens, labels)
        handle.remove()

    assert train(trainer, 3) == pytest.approx(figures[2:], rel=2e-5)
    assert_same_weights(trainer, wanted)


def test_ranks_that_make_different_calls():
    trainer = trainer_for(made(Encoder))
    with pytest.raises(UsageError, match=r"rank 0 is at state_dict\(\) while rank 1 is at train_step\(\)"):
        trainer.state_dict() if RANK == 0 else train(trainer, 1)


def test_a_copy_of_the_model_that_is_given_two_batches():
    trainer = trainer_for(made(Encoder), shards=2)
    with pytest.raises(
        UsageError, match="ranks 0 and 1 share a copy of the model, and were given different batches"
    ):
        trainer.train_step(*(each.roll(RANK, 0) for each in own_rows(trainer, 0)))


class Residual(nn.Module):
    def __init__(self, order):
        super().__init__()
        self.order = order
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(2))

    def forward(self, value):
        for index in self.order:
            value = value + self.layers[index](value) * (1 if index else 2)
        return value


@pytest.mark.parametrize(
    ("order", "text"), [([1, 0], "called layers.1 out of turn"), ([0], "left out layers.1")]
)
def test_a_model_that_is_no_pipeline(order, text):
    trainer = trainer_for(Residual(order), stages=2)
    rows = trainer.local_batch_size
    with pytest.raises(UsageError, match=text):
        trainer.train_step(torch.ones(rows, 3), torch.zeros(rows, dtype=torch.long))


def test_a_model_that_uses_the_output_of_an_earlier_layer():
    model = Residual(range(4))
    model.layers.extend(nn.Linear(3, 3) for _ in range(2))
    trainer = trainer_for(model, stages=2)
    rows = trainer.local_batch_size
    with pytest.raises(UsageError, match="must not use earlier ones"):
        trainer.train_step(torch.ones(rows, 3), torch.zeros(rows, dtype=torch.long))


def test_reentrant_checkpoints_of_a_layer_that_is_used_twice():
    trainer = trainer_for(made(lambda: Wayward(lambda _: [3, 3], reentrant=True)))
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        train(trainer, 1)


def test_a_loss_on_weights_that_are_cut():
    """It comes last, since an exception inside a sharded model leaves the ranks out of step."""
    model = nn.Linear(2, 4)
    trainer = trainer_for(
        model, shards=2, loss_fn=lambda output, _: output.sum() + model.weight.square().sum()
    )
    with pytest.raises(UsageError, match="weight is used outside of its layer"):
        trainer.train_step(torch.ones(8, 2))
