"""The work that the trainer and its peers are timed on."""

from dataclasses import dataclass, replace
from pathlib import Path

from gpu_kit.families import family_config
from gpu_kit.processes import Json


@dataclass(frozen=True)
class Case:
    config: Json
    length: int
    micro_batch: int
    batch: int

    def tiny(self) -> "Case":
        """The same family, for a CPU."""
        return Case(family_config(self.config["model_type"], 8, 16, dropout=0.1), 16, 1, 2)


def sizes(
    family: str, vocabulary: int, hidden: int, mlp: int, layers: int, heads: int, **more: object
) -> Json:
    return {
        "model_type": family,
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "max_position_embeddings": 4096,
    } | more


def llama(vocabulary: int, hidden: int, mlp: int, layers: int, heads: int, key_value_heads: int) -> Json:
    more = {"num_key_value_heads": key_value_heads, "tie_word_embeddings": True}
    return sizes("llama", vocabulary, hidden, mlp, layers, heads, **more)


LLAMA_1B = Case(llama(128256, 2048, 8192, 16, 32, 8), length=4096, micro_batch=4, batch=16)
FOUR_LAYERS_OF_DEEPSEEK_V2_LITE = sizes("deepseek_v2", 102400, 2048, 10944, 4, 16) | {
    "num_key_value_heads": 16,
    "q_lora_rank": None,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 1408,
    "n_routed_experts": 64,
    "n_shared_experts": 2,
    "num_experts_per_tok": 6,
}
CASES = {
    "3b": Case(llama(128256, 3072, 8192, 28, 24, 8), length=4096, micro_batch=1, batch=8),
    "1b": LLAMA_1B,
    "1b-short": replace(LLAMA_1B, length=512, micro_batch=1),
    "125m": Case(llama(32000, 768, 2560, 12, 12, 12), length=1024, micro_batch=32, batch=128),
    "gpt2": Case({"model_type": "gpt2"}, length=1024, micro_batch=16, batch=64),
    "neox-1.4b": Case(sizes("gpt_neox", 50304, 2048, 8192, 24, 16), length=2048, micro_batch=4, batch=16),
    "experts": Case(FOUR_LAYERS_OF_DEEPSEEK_V2_LITE, length=4096, micro_batch=1, batch=8),
}


def write_tokens(folder: Path, vocabulary: int, count: int) -> Path:
    """As in a text, a few tokens are very frequent."""
    import numpy as np

    path = folder / "tokens.npy"
    np.save(path, (np.random.default_rng(0).zipf(1.2, count) % vocabulary).astype(np.uint16))
    return path
