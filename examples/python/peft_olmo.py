"""Trains LoRA adapters on OLMo 2, a family that the built-in trainer does not know.

It needs transformers and peft. Run it alone, or with `torchrun --nproc-per-node 2 peft_olmo.py`. Run it again
with more --steps, on any number of ranks that divides 8, and it goes on. The model is tiny and random. For a
real one, use from_pretrained.
"""

import argparse
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import Olmo2Config, Olmo2ForCausalLM

import deepscale

LENGTH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--output", type=Path, default=Path("runs/peft-olmo"))
    arguments = parser.parse_args()

    torch.manual_seed(0)
    config = Olmo2Config(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        eos_token_id=0,
    )
    model = get_peft_model(
        Olmo2ForCausalLM(config), LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear")
    )
    deepscale.ZeroOptimizer(model, stage=3)
    trainer = deepscale.DistributedTrainer(
        model,
        global_batch_size=8,
        optimizer=deepscale.AdamW(lr=5e-3, max_grad_norm=1.0),
        gradient_checkpointing=True,
        steps=arguments.steps,
        output_dir=arguments.output,
    )
    trainer.setup_distributed_training()

    text = torch.tensor(list(Path(__file__).read_bytes()))
    for step in range(trainer.step, arguments.steps):
        starts = torch.randint(len(text) - LENGTH, (8, 1), generator=torch.Generator().manual_seed(step))
        tokens = text[starts + torch.arange(LENGTH)].chunk(trainer.data_ranks)[trainer.data_rank]
        trainer.train_step({"input_ids": tokens, "labels": tokens})

    weights = trainer.state_dict(rank0_only=True)
    if trainer.rank == 0:
        model.save_pretrained(arguments.output / "adapter", state_dict=weights)
        print(f"the adapter is in {arguments.output / 'adapter'}")


if __name__ == "__main__":
    main()
