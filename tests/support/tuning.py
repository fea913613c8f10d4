"""A tiny model with a tokenizer, and chats to tune it on."""

import json
import random

import numpy as np
from safetensors.numpy import save_file
from support.tokenizing import CORPUS, Bench, chat
from support.training import MODEL


def chats(count, seed=0):
    chance, words = random.Random(seed), CORPUS.split()
    return [
        chat(*(" ".join(chance.choices(words, k=chance.randint(1, 5))) for _ in range(2)))
        for _ in range(count)
    ]


def write_lines(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


def bench_with_weights(folder, seed=0):
    """Its model/ is a whole Llama."""
    bench = Bench(folder)
    config = MODEL | {
        "model_type": "llama",
        "vocab_size": 304,
        "num_hidden_layers": 1,
        "max_position_embeddings": 64,
    }
    (folder / "model/config.json").write_text(
        json.dumps(config | {"tie_word_embeddings": True, "eos_token_id": 1})
    )
    layer = {"input_layernorm": [32], "post_attention_layernorm": [32], "mlp.down_proj": [32, 48]}
    layer |= {f"mlp.{name}_proj": [48, 32] for name in ("gate", "up")}
    layer |= {
        f"self_attn.{name}_proj": [rows, 32] for name, rows in zip("qkvo", (32, 16, 16, 32), strict=True)
    }
    shapes = {"embed_tokens": [304, 32], "norm": [32]} | {
        f"layers.0.{name}": shape for name, shape in layer.items()
    }
    chance = np.random.default_rng(seed)
    weights = {
        f"model.{name}.weight": chance.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()
    }
    save_file(weights, folder / "model/model.safetensors")
    return bench
