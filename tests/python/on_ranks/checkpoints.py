"""Each number of ranks goes on from the checkpoints that the one before it left in $CHECKPOINTS."""

import os
from pathlib import Path

import pytest
import torch
from support.modules import (
    RANKS,
    Encoder,
    Wayward,
    assert_same_weights,
    language_model,
    made,
    train,
    train_plainly,
    trainer_for,
    with_adapters,
)

import deepscale

FOLDER = Path(os.environ["CHECKPOINTS"])
LAYOUT, STEP = {4: ({"stages": 2, "shards": 2, "stage": 1}, 0), 2: ({"stage": 3}, 2), 1: ({"stage": 0}, 4)}[
    RANKS
]


@pytest.mark.parametrize("kind", ["encoder", "peft"])
def test_a_run_goes_on_in_another_layout(kind):
    make = Encoder if kind == "encoder" else lambda: with_adapters(language_model("olmo2"))
    wanted, figures = train_plainly(made(make), STEP + 2)
    trainer = trainer_for(
        made(make, seed=STEP), **LAYOUT
    )  # so the frozen weights too come from the checkpoint
    if STEP:
        assert trainer.load_checkpoint(FOLDER / kind) == STEP
    assert train(trainer, STEP + 2) == pytest.approx(figures[2 * STEP :], rel=5e-5)
    assert_same_weights(trainer, wanted, 5e-5)
    for _ in range(2):
        assert trainer.save_checkpoint(FOLDER / kind) == str(FOLDER / kind / f"checkpoints/step-{STEP + 2}")
    assert len(list((FOLDER / kind / "checkpoints").iterdir())) == STEP // 2 + 1


def test_an_output_folder_resumes_dropout_and_buffers_exactly():
    folder = FOLDER / f"output-{RANKS}"
    for make in (lambda: Encoder(0.3), lambda: Wayward(lambda _: range(4))):
        folder = folder.with_name(folder.name + "x")
        whole = trainer_for(made(make), 2)
        figures = train(whole, 4)
        first = trainer_for(made(make), 2, output_dir=folder)
        train(first, 2)
        first.finish()
        second = trainer_for(made(make, seed=1), 2, output_dir=folder, steps=4)
        assert train(second, 4) == figures[4:]
        torch.testing.assert_close(second.state_dict(), whole.state_dict(), rtol=0, atol=0)
        with pytest.raises(deepscale.UsageError, match="step 4 was the last"):
            train(second, 5)
        second.finish()
        assert len((folder / "metrics.jsonl").read_text().splitlines()) == 4


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept():
    folder = FOLDER / f"refused-{RANKS}"
    trainer = trainer_for(made(Encoder))
    train(trainer, 2)
    trainer.save_checkpoint(folder)
    other = made(Encoder)
    other.positions.requires_grad_()
    with pytest.raises(deepscale.UsageError, match="positions is frozen there and trained here"):
        trainer_for(other, output_dir=folder)
    fresh = trainer_for(made(Encoder))
    train(fresh, 1)
    with pytest.raises(deepscale.UsageError, match="already has step 2"):
        fresh.save_checkpoint(folder)
    with pytest.raises(deepscale.UsageError, match="is no checkpoint"):
        fresh.load_checkpoint(FOLDER / "nowhere")
    with pytest.raises(deepscale.Error, match="Not a directory"):
        fresh.save_checkpoint(folder / "checkpoints/step-2/manifest.json/below")
    assert fresh.load_checkpoint(folder / "checkpoints/step-2") == 2
