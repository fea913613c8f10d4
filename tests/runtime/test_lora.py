"""In every layout, LoRA makes the steps that PEFT makes, and PEFT loads what it writes."""

import json
import subprocess

import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from support.models import MODELS, VOCABULARY, load, load_start, random_model
from support.training import layout, merged

STEPS, BATCH, LENGTH = 4, 12, 15
ADAMW = {"lr": 0.2, "betas": [0.7, 0.9], "eps": 0.5, "weightDecay": 0.05, "clipNorm": 0.5}
ATTENTION = ["q_proj", "layers.1.self_attn.v_proj"]
CASES = {
    "llama-tied": (layout(tensor=2, pipeline=2, zero=1), {}),
    "gpt2": (layout(tensor=2, zero=3), {"alpha": 2.5}),
    "gpt_neox": (layout(replicas=2, zero=2, offload=True), {}),
    "opt": (layout(tensor=2, recompute=True), {}),
    "phi3": (layout(tensor=2, context=2), {}),
    "gemma3_text": (layout(replicas=2, zero=3, offload=True), {"targets": ATTENTION}),
    "mixtral": (layout(replicas=2, tensor=2, expert=2), {}),
    "qwen3_moe": (layout(tensor=2, zero=3), {}),
    "deepseek_v2": (layout(replicas=2, expert=2, zero=1), {}),
}
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=STEPS * BATCH * LENGTH + 1)
TEXT = torch.arange(VOCABULARY)[None]


def start(workspace, case, **changes):
    changes |= {"word_embed_proj_dim": 10} if case == "opt" else {}
    fields = MODELS[case] | {"router_aux_loss_coef": 0.0, "aux_loss_alpha": 0.0} | changes
    random_model(fields).save_pretrained(workspace.folder / "start")
    np.save(workspace.folder / "tokens.npy", TOKENS)


def tune(workspace, name="job", split=None, code=0, **train):
    data = {"path": "tokens.npy", "sequenceLength": LENGTH, "shuffle": False}
    usual = {"model": "start", "data": data, "steps": STEPS, "optimizer": ADAMW, "lora": {"rank": 3}}
    return workspace.run(name, code=code, **merged(split or {}, {"train": merged(usual, train)}))


def adapted(workspace, name):
    model = PeftModel.from_pretrained(
        load_start(workspace.folder / "start"), workspace.output(name) / "adapter", is_trainable=True
    )
    return model, {name: each for name, each in model.named_parameters() if each.requires_grad}


@pytest.mark.parametrize("case", CASES)
def test_every_step_matches_peft_which_loads_the_adapter(workspace, case):
    split, lora = CASES[case]
    start(workspace, case)
    tune(workspace, "first", steps=1, optimizer={"lr": 0}, lora=lora)  # on one rank, for where adapters begin
    tune(workspace, split=split, lora=lora)
    ours, found = adapted(workspace, "job")
    reference, wanted = adapted(workspace, "first")
    assert not any(each.any() for name, each in wanted.items() if "lora_B" in name)
    for name, each in wanted.items():
        if "experts.base_layer.lora_B" in name:  # PEFT holds the gate's and up's as blocks of one matrix
            each.register_hook(lambda gradient, blocks=found[name] != 0: gradient * blocks)

    optimizer = torch.optim.AdamW(
        wanted.values(), ADAMW["lr"], tuple(ADAMW["betas"]), ADAMW["eps"], ADAMW["weightDecay"]
    )
    batches = torch.tensor(TOKENS).unfold(0, LENGTH + 1, LENGTH).split(BATCH)
    for batch, line in zip(batches, workspace.metrics(), strict=True):
        logits = reference(batch[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(wanted.values(), ADAMW["clipNorm"])
        optimizer.step()
        assert (line["loss"], line["gradNorm"]) == pytest.approx((loss.item(), norm.item()), rel=2e-4)
    torch.testing.assert_close(found, wanted, atol=2e-5, rtol=1e-4)
    merged_logits = load(workspace.output() / "model")(TEXT).logits
    torch.testing.assert_close(merged_logits, ours(TEXT).logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize("case", ["opt", "gpt2"])
def test_it_resumes_in_another_layout_with_the_same_dropout(workspace, case):
    start(workspace, case)
    lora = {"dropout": 0.3}
    tune(workspace, "whole", lora=lora)
    tune(workspace, "undropped")
    tune(workspace, split=layout(tensor=2, zero=3), lora=lora, steps=2)
    tune(workspace, split=layout(replicas=2, pipeline=2), lora=lora)
    assert workspace.losses() == pytest.approx(workspace.losses("whole"), rel=2e-6)
    assert workspace.losses()[1:] != pytest.approx(workspace.losses("undropped")[1:], rel=2e-6)


def test_a_checkpoint_holds_only_adapters_and_knows_its_base(workspace):
    def export(*flags, code=0):
        command = ["deepscale", "export", "runs/job", *flags]
        done = subprocess.run(command, cwd=workspace.folder, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr

    def weights(path):
        return load_file(next((workspace.folder / path).glob("*.safetensors")))

    start(workspace, "llama3")
    tune(workspace)
    manifest = json.loads((workspace.output() / f"checkpoints/step-{STEPS}/manifest.json").read_text())
    assert len(manifest["tensors"]) == 3 * 7 * 2 * 3 and all(".lora_" in name for name in manifest["tensors"])
    first = weights("runs/job/adapter")["base_model.model.model.layers.0.self_attn.o_proj.lora_A.weight"]
    assert first.std() == pytest.approx(torch.nn.Linear(96, 300).weight.std().item(), rel=0.15)

    (workspace.folder / "start").rename(workspace.folder / "moved")
    assert "which is not here. Name a copy" in export("lost", code=1)
    export("merged", "--base=moved")
    export("adapter", "--adapter")
    torch.testing.assert_close(weights("merged"), weights("runs/job/model"), atol=0, rtol=0)
    torch.testing.assert_close(weights("adapter"), weights("runs/job/adapter"), atol=0, rtol=0)
    assert "has other weights" in export("wrong", "--base=merged", code=1)
    assert "starts from other weights" in tune(workspace, model="merged", resume="force", code=1)


def test_random_frozen_weights_follow_from_the_seed(workspace):
    workspace.run("plain", train={"steps": 1, "optimizer": {"lr": 0}})
    workspace.run(**layout(tensor=2, steps=2, lora={"rank": 2}, precision="bf16"))
    model = PeftModel.from_pretrained(
        load(workspace.output("plain") / "model"), workspace.output() / "adapter"
    )
    exported = load(workspace.output() / "model").state_dict()
    torch.testing.assert_close(exported, model.merge_and_unload().state_dict(), atol=1e-7, rtol=0)
