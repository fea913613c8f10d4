"""A small model for each kind of arithmetic, and the layout in which the check splits it."""

from gpu_kit.processes import Json, Layout

VOCABULARY = 203  # no multiple of 8, nor of a tensor group

LAYOUTS = {
    "llama": Layout(data=2, tensor=2, zero=1),
    "gpt2": Layout(tensor=2, pipeline=2),
    "gpt_neox": Layout(data=3, zero=2, offload=True),
    "opt": Layout(pipeline=3, recompute=True),
    "mixtral": Layout(data=2, tensor=2, expert=2, zero=2),
    "deepseek_v2": Layout(data=2, pipeline=2, expert=2, zero=3, offload=True, recompute=True),
    "gemma3_text": Layout(tensor=2),
}


def family_config(family: str, head_size: int, length: int, dropout: float) -> Json:
    """With heads of 64, their sizes are those of the published models."""
    width = 4 * head_size
    grouped = {"intermediate_size": 2 * width, "num_key_value_heads": 2}
    own: dict[str, Json] = {
        "llama": grouped | {"tie_word_embeddings": True, "initializer_range": 0.05},
        "gpt2": {"attn_pdrop": dropout, "embd_pdrop": dropout, "resid_pdrop": dropout},
        "gpt_neox": {"intermediate_size": 2 * width, "rotary_pct": 0.25},
        "opt": {"ffn_dim": 2 * width, "dropout": dropout, "attention_dropout": dropout},
        "mixtral": grouped
        | {"num_local_experts": 4, "sliding_window": length // 3, "router_aux_loss_coef": 0.0},
        "gemma3_text": grouped
        | {"head_dim": 4 * head_size, "sliding_window": length // 3, "sliding_window_pattern": 2},
        "deepseek_v2": {
            "intermediate_size": 2 * width,
            "num_key_value_heads": 4,
            "q_lora_rank": None,
            "kv_lora_rank": 2 * head_size,
            "qk_nope_head_dim": 2 * head_size,
            "qk_rope_head_dim": head_size,
            "v_head_dim": 2 * head_size,
            "first_k_dense_replace": 1,
            "moe_intermediate_size": head_size,
            "n_routed_experts": 8,
            "n_shared_experts": 1,
            "num_experts_per_tok": 3,
            "aux_loss_alpha": 0.0,
        },
    }
    return own[family] | {
        "model_type": family,
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "max_position_embeddings": length,
    }
