"""The trainer computes what transformers and torch.optim.AdamW do."""

import json

import numpy as np
import pytest
import torch
from support.training import MODEL
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

STEPS, BATCH, LENGTH = 5, 12, 16
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
# With a large eps the update follows the gradient's size, so a gradient that is scaled wrongly shows.
ADAMW = {"lr": 0.2, "betas": [0.7, 0.9], "eps": 0.5, "weightDecay": 0.05, "warmupSteps": 2}


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    return model


def train_reference(model, tokens, clip_norm):
    parameters = list(model.parameters())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": ADAMW["weightDecay"]},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=tuple(ADAMW["betas"]), eps=ADAMW["eps"])
    samples = torch.tensor(tokens.astype(np.int64)).unfold(0, LENGTH + 1, LENGTH)
    for step, share in enumerate([0.5, 1, 1, 2 / 3, 1 / 3]):
        batch = samples[torch.arange(step * BATCH, (step + 1) * BATCH) % len(samples)]
        loss = torch.nn.functional.cross_entropy(model(batch[:, :-1]).logits.transpose(1, 2), batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(parameters, clip_norm or float("inf"))
        for group in optimizer.param_groups:
            group["lr"] = ADAMW["lr"] * share
        optimizer.step()
        yield {"loss": loss.item(), "gradNorm": norm.item(), "lr": ADAMW["lr"] * share}


@pytest.mark.parametrize(
    ("fields", "stored_as", "token_type", "clip_norm", "layout"),
    [
        (
            {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}},
            torch.float32,
            "<u2",
            0.5,
            {"nodes": 3},
        ),
        ({"tie_word_embeddings": True, "pad_token_id": 3}, torch.bfloat16, ">i4", 0, {"slotsPerNode": 2}),
        (
            {
                "attention_bias": True,
                "mlp_bias": True,
                "head_dim": 12,
                "rope_scaling": {"rope_type": "linear", "factor": 3.0},
            },
            torch.float16,
            "<i8",
            100,
            {},
        ),
    ],
)
def test_every_step_and_update_matches(workspace, fields, stored_as, token_type, clip_norm, layout):
    torch.manual_seed(0)
    start = LlamaForCausalLM(LlamaConfig(**MODEL | {"vocab_size": 23, "initializer_range": 0.2} | fields))
    for parameter in start.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # or norms and biases would all be alike
    start.to(stored_as).save_pretrained(workspace.folder / "start", max_shard_size="10KB")
    (workspace.folder / "start/tokenizer.json").write_text("the tokenizer")
    tokens = np.random.default_rng(0).integers(23, size=29 * LENGTH + 5).astype(token_type)  # steps wrap
    np.save(workspace.folder / "tokens.npy", tokens)

    optimizer = ADAMW | {"schedule": "linear", "clipNorm": clip_norm}
    data = {"path": "tokens.npy", "shuffle": False}
    workspace.run(**layout, train={"model": "start", "data": data, "steps": STEPS, "optimizer": optimizer})

    reference = load(workspace.folder / "start")
    for line, wanted in zip(workspace.metrics(), train_reference(reference, tokens, clip_norm), strict=True):
        assert {key: line[key] for key in wanted} == pytest.approx(wanted, rel=1e-4)
    exported = load(workspace.output() / "model")
    torch.testing.assert_close(exported.state_dict(), reference.state_dict(), atol=1e-5, rtol=1e-4)
    assert (workspace.output() / "model/tokenizer.json").read_text() == "the tokenizer"


def test_an_inline_model_learns_and_its_export_knows_the_text(workspace):
    workspace.run(train={"steps": 120, "checkpoint": None, "model": {"rope_theta": 50.0}})
    losses = workspace.losses()
    assert losses[0] == pytest.approx(np.log(256), abs=0.1)
    text = torch.tensor(list((workspace.folder / "text.txt").read_bytes()[: 400 * 17])).view(-1, 17)
    loss = load(workspace.output() / "model")(text, labels=text).loss.item()
    assert loss < 1.5 and loss == pytest.approx(np.mean(losses[-10:]), abs=0.15)


def test_a_preset_trains_and_loads(workspace):
    workspace.run(train={"model": "125M", "steps": 1, "globalBatchSize": 2})
    assert load(workspace.output() / "model").num_parameters() == 123_685_632
    assert workspace.metrics()[0]["peakBytes"] == pytest.approx(16 * 123_685_632, rel=0.15)
    assert json.loads((workspace.output() / "model/config.json").read_text())["architectures"]


def test_bf16_rounds_but_follows_fp32(workspace):
    workspace.run("exact")
    workspace.run("rounded", train={"precision": "bf16"})
    assert workspace.losses("rounded") != workspace.losses("exact")
    assert workspace.losses("rounded") == pytest.approx(workspace.losses("exact"), rel=5e-3)
