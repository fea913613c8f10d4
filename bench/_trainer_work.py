"""The work that every contestant of the trainer's benchmark is given: a model, its tokens and a step."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

CORES = 2
_STEPS = 1000  # more than any run makes


@dataclass(frozen=True)
class Llama:
    """It has heads of 64 channels and a tied embedding."""

    name: str
    vocabulary: int
    hidden: int
    intermediate: int
    layers: int
    key_value_heads: int
    sequence: int
    batch: int  # sequences in a step, over all ranks

    @property
    def step_tokens(self) -> int:
        return self.sequence * self.batch

    def config(self) -> dict[str, object]:
        return {
            "model_type": "llama",
            "vocab_size": self.vocabulary,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.hidden // 64,
            "num_key_value_heads": self.key_value_heads,
            "tie_word_embeddings": True,
        }

    def shapes(self) -> dict[str, tuple[int, ...]]:
        hidden, keys = self.hidden, 64 * self.key_value_heads
        layer = {
            "input_layernorm": (hidden,),
            "self_attn.q_proj": (hidden, hidden),
            "self_attn.k_proj": (keys, hidden),
            "self_attn.v_proj": (keys, hidden),
            "self_attn.o_proj": (hidden, hidden),
            "post_attention_layernorm": (hidden,),
            "mlp.gate_proj": (self.intermediate, hidden),
            "mlp.up_proj": (self.intermediate, hidden),
            "mlp.down_proj": (hidden, self.intermediate),
        }
        shapes = {"embed_tokens": (self.vocabulary, hidden), "norm": (hidden,)} | {
            f"layers.{number}.{name}": shape for number in range(self.layers) for name, shape in layer.items()
        }
        return {f"model.{name}.weight": shape for name, shape in shapes.items()}

    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes().values())

    def flops_per_token(self) -> int:
        """In matrix products, forward and backward. Of attention only the unmasked half counts."""
        matrices = sum(math.prod(shape) for shape in self.shapes().values() if len(shape) == 2)
        return 6 * (matrices + self.layers * self.sequence * self.hidden)


MODELS = {
    model.name: model
    for model in (
        Llama("30M", 32000, 384, 1024, layers=11, key_value_heads=2, sequence=512, batch=2),
        Llama("135M", 49152, 576, 1536, layers=30, key_value_heads=3, sequence=256, batch=2),
        Llama("tiny", 4096, 128, 256, layers=2, key_value_heads=1, sequence=128, batch=2),
    )
}


@dataclass(frozen=True)
class Case:
    model: Llama
    ranks: int
    inputs: Path  # filled by `write_inputs`

    def __str__(self) -> str:
        return f"{self.model.name} x{self.ranks}"

    def sequence(self, saves: bool) -> int:
        """A save does not depend on the step before it, so a run that is made for saves has short ones."""
        return 8 if saves else self.model.sequence

    def train_spec(self, zero: int, saves: bool) -> dict[str, object]:
        tokens = str(self.inputs / "tokens.npy")
        return {
            "model": str(self.inputs),
            "data": {"path": tokens, "sequenceLength": self.sequence(saves), "shuffle": False},
            "steps": _STEPS,
            "globalBatchSize": self.model.batch,
            "microBatchSize": self.model.batch // self.ranks,
            "precision": "fp32",
            "optimizer": {
                "lr": 3e-4,
                "betas": [0.9, 0.95],
                "eps": 1e-8,
                "weightDecay": 0.1,
                "clipNorm": 1,
                "schedule": "constant",
            },
            "zero": {"stage": zero},
            "checkpoint": {"everySteps": 1 if saves else _STEPS, "keep": _STEPS},
            "resume": "force",  # with another sequence length
        }


def write_inputs(model: Llama, folder: Path) -> None:
    """Writes a Hugging Face folder of random weights, and tokens."""
    chance = np.random.default_rng(0)
    weights = {
        name: 0.02 * chance.standard_normal(shape, np.float32) if shape[1:] else np.ones(shape, np.float32)
        for name, shape in model.shapes().items()
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(model.config()))
    # Skewed as words are, so that each update shows in the next loss.
    np.save(folder / "tokens.npy", chance.zipf(1.2, _STEPS * model.step_tokens + 1) % model.vocabulary)
    os.sync()  # or the kernel would write them out during a timed step
