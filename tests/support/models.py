"""Tiny random models of each family from transformers, with the options that change their arithmetic."""

import copy

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 23
SIZES = {"vocab_size": VOCABULARY, "hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 6}
LLAMA = {"model_type": "llama", "intermediate_size": 19, "num_key_value_heads": 2, "initializer_range": 0.2}
GPT2 = {"model_type": "gpt2", "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "initializer_range": 0.2}
STRETCH = {"factor": 8.0, "original_max_position_embeddings": 64}
LLAMA3 = STRETCH | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = STRETCH | {"rope_type": "yarn", "mscale": 0.8, "mscale_all_dim": 0.6}
SCORE_FACTOR = (1 + 0.1 * YARN["mscale_all_dim"] * np.log(YARN["factor"])) ** 2
LATENT = {
    "q_lora_rank": 10,
    "kv_lora_rank": 14,
    "qk_nope_head_dim": 4,
    "qk_rope_head_dim": 6,
    "v_head_dim": 3,
}
GROUPS = {"n_routed_experts": 6, "topk_method": "group_limited_greedy", "n_group": 3, "topk_group": 2}
LONG = {"type": "longrope", "short_factor": [1, 1.5], "long_factor": [3, 7.5]}

MODELS = {
    "llama3": LLAMA | {"rope_scaling": LLAMA3, "head_dim": 16},
    "llama-tied": LLAMA | {"tie_word_embeddings": True, "pad_token_id": 20}
    | {"attention_bias": True, "mlp_bias": True},
    "llama-linear": LLAMA | {"rope_scaling": {"rope_type": "linear", "factor": 3.0}},
    "gpt2": GPT2 | {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"model_type": "gpt_neox", "intermediate_size": 19, "rotary_pct": 0.5}
    | {"hidden_act": "gelu_fast"},
    "opt": {"model_type": "opt", "ffn_dim": 19, "dropout": 0},
    "mixtral": LLAMA | {"model_type": "mixtral", "num_local_experts": 6, "sliding_window": 6}
    | {"router_aux_loss_coef": 0.5},
    "deepseek_v2": LLAMA | LATENT | GROUPS | {"model_type": "deepseek_v2", "num_key_value_heads": 6}
    | {"rope_scaling": YARN}
    | {"num_experts_per_tok": 3, "moe_intermediate_size": 5, "first_k_dense_replace": 1}
    | {"routed_scaling_factor": 1.5, "aux_loss_alpha": 0.5, "attention_bias": True, "mlp_bias": True},
    "mistral": LLAMA | {"model_type": "mistral", "sliding_window": 5, "head_dim": 6},
    "qwen2": LLAMA | {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 4}
    | {"max_window_layers": 1},
    "qwen3": LLAMA | {"model_type": "qwen3", "head_dim": 10, "attention_bias": True, "sliding_window": 4},
    "qwen3_moe": LLAMA | {"model_type": "qwen3_moe", "num_experts": 4, "num_experts_per_tok": 2}
    | {"moe_intermediate_size": 7, "mlp_only_layers": [2], "router_aux_loss_coef": 0.5},
    "phi3": LLAMA | {"model_type": "phi3", "pad_token_id": 3, "rope_scaling": LONG, "sliding_window": 100}
    | {"hidden_size": 48, "partial_rotary_factor": 0.5, "original_max_position_embeddings": 60},
    "gemma3_text": LLAMA | {"model_type": "gemma3_text", "head_dim": 8, "query_pre_attn_scalar": 5}
    | {"sliding_window": 4, "sliding_window_pattern": 2, "rope_local_base_freq": 30.0}
    | {"rope_scaling": {"rope_type": "linear", "factor": 3.0}},
}  # fmt: skip


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, experts_implementation="eager"
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    if model.config.model_type == "deepseek_v2":
        for layer in model.model.layers:
            layer.mlp.num_experts = model.config.n_routed_experts  # which its grouped routing misses
    return model


def load_start(folder):
    """With DeepSeek's factor on the scores, which this release of transformers leaves out."""
    model = load(folder)
    if model.config.model_type == "deepseek_v2":
        for layer in model.model.layers:
            layer.self_attn.scaling *= SCORE_FACTOR
    return model


def random_model(fields):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**copy.deepcopy(SIZES | fields)))
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # or norms and biases would all be alike
    return model
