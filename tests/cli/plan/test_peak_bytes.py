"""The predicted memory against what the trainer's allocator counts."""

import json
import subprocess

import pytest
from support.training import layout

LLAMA = {"hidden_size": 128, "intermediate_size": 384, "num_hidden_layers": 4}
WIDE_HEAD = {"vocab_size": 4096, "tie_word_embeddings": True}
MIXTRAL = {"model_type": "mixtral", "intermediate_size": 128, "num_local_experts": 4}
GPT2 = {"model_type": "gpt2", "intermediate_size": None, "num_key_value_heads": None}
GEMMA = {"model_type": "gemma3_text", "head_dim": 64, "sliding_window": 32}
LATENT = {
    "model_type": "deepseek_v2",
    "num_key_value_heads": None,
    "moe_intermediate_size": 64,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "first_k_dense_replace": 1,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
}
CASES = {  # with short sequences the states decide, and with long ones the activations
    "one rank": ({}, 128, {}),
    "zero 1": ({}, 8, {"replicas": 2, "zero": 1}),
    "zero 2, bf16": ({}, 8, {"replicas": 2, "zero": 2, "precision": "bf16"}),
    "zero 3, offload": ({"num_hidden_layers": 10}, 8, {"replicas": 2, "zero": 3, "offload": True}),
    "tensor": (WIDE_HEAD, 128, {"tensor": 2}),
    "pipeline": (GPT2, 128, {"pipeline": 2}),
    "context": (MIXTRAL, 256, {"context": 2, "zero": 1}),
    "interleaved": (MIXTRAL, 64, {"pipeline": 2, "virtual": 2}),
    "expert": (MIXTRAL, 32, {"replicas": 2, "expert": 2, "zero": 1}),
    "recompute": (LATENT, 128, {"recompute": True}),
    "growing gradients": ({"num_hidden_layers": 12}, 64, {"recompute": True, "microBatchSize": 8}),
    "norms of heads and branches": (GEMMA, 128, {}),
    "lora": ({}, 128, {"lora": {"rank": 16}}),
    "lora, zero 3": (WIDE_HEAD, 8, {"lora": {"rank": 16}, "replicas": 2, "zero": 3, "precision": "bf16"}),
    "lora, experts": (MIXTRAL, 64, {"lora": {"rank": 8}, "tensor": 2}),
    "together": (MIXTRAL, 64, {"replicas": 2, "pipeline": 2, "expert": 2, "zero": 3, "recompute": True}),
}


@pytest.mark.parametrize(("model", "length", "split"), CASES.values(), ids=CASES)
def test_the_prediction_is_within_a_tenth(workspace, model, length, split):
    train = {"model": LLAMA | model, "data": {"sequenceLength": length}, "steps": 2, "globalBatchSize": 8}
    workspace.run(**layout(**split | train))
    command = ["deepscale", "plan", "job.yaml", "--hardware", "local", "-o", "json"]
    predicted = json.loads(subprocess.check_output(command, cwd=workspace.folder))["memoryBytes"]["total"]
    assert predicted == pytest.approx(workspace.metrics()[-1]["peakBytes"], rel=0.1)


def test_auto_trains_the_same_in_a_layout_that_it_names(workspace):
    train = {"globalBatchSize": 3, "microBatchSize": 1, "steps": 3}  # which two replicas could not share
    printed = workspace.run("auto", nodes=2, parallelism={"auto": True}, train=train)
    assert "chose parallelism: {tensor: " in printed and "on 2 ranks" in printed
    workspace.run("plain", train=train)
    assert workspace.losses("auto") == pytest.approx(workspace.losses("plain"), rel=1e-4)
