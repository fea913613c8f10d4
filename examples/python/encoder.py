"""Teaches a model around nn.TransformerEncoder to sort digits, under ZeRO stage 3.

Run it alone, with `torchrun --nproc-per-node 2 encoder.py`, or as the job of encoder.yaml.
"""

import argparse

import torch
from torch import nn

import deepscale

DIGITS, LENGTH, WIDTH = 10, 6, 48


class Sorter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(DIGITS, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(WIDTH, DIGITS)

    def forward(self, digits: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(self.embedding(digits) + self.positions))


def rows_of(step: int, trainer: deepscale.DistributedTrainer) -> torch.Tensor:
    """They depend on the step alone, so a run that resumes goes on with the same data."""
    generator = torch.Generator().manual_seed(step)
    batch = torch.randint(DIGITS, (trainer.effective_batch_size, LENGTH), generator=generator)
    return batch.chunk(trainer.data_ranks)[trainer.data_rank]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps

    torch.manual_seed(0)
    model = Sorter()
    deepscale.ZeroOptimizer(model, stage=3)
    trainer = deepscale.DistributedTrainer(
        model, batch_size_per_gpu=16, global_batch_size=64, optimizer=deepscale.AdamW(lr=3e-3), steps=steps
    )
    trainer.setup_distributed_training()  # in a job, this also resumes

    for step in range(trainer.step, steps):
        digits = rows_of(step, trainer)
        trainer.train_step(digits, digits.sort().values)

    digits = rows_of(steps, trainer)
    loss = trainer.evaluate(digits, digits.sort().values)
    if trainer.rank == 0:
        print(f"loss on new digits: {loss:.4f}")


if __name__ == "__main__":
    main()
