"""In every layout, the trainer computes what transformers and torch.optim.AdamW do in one process."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.models import MODELS, SCORE_FACTOR, VOCABULARY, load, load_start, random_model
from support.training import layout, write_packed

STEPS, BATCH, LENGTH = 5, 12, 15
# With a large eps the update follows the gradient's size, so a gradient that is scaled wrongly shows.
ADAMW = {
    "lr": 0.2,
    "betas": [0.7, 0.9],
    "eps": 0.5,
    "weightDecay": 0.05,
    "warmupSteps": 2,
    "schedule": "linear",
}

CASES = {  # the layout, and where the gradient is clipped
    "llama3": (layout(replicas=3, zero=1), 0.5),
    "llama-tied": (layout(replicas=2, tensor=2, pipeline=2, zero=1), 0.5),
    "llama-linear": (layout(), 0),
    "gpt2": (layout(tensor=3, pipeline=2, zero=3), 0.5),
    "gpt_neox": (layout(replicas=2, tensor=2, zero=2, offload=True, microBatchSize=1), 100),
    "opt": (layout(pipeline=3, recompute=True), 0.5),
    "mixtral": (layout(replicas=3, tensor=2, expert=3, zero=2), 0.5),
    "deepseek_v2": (layout(replicas=2, pipeline=2, expert=2, zero=3, offload=True, recompute=True), 0.5),
    "mistral": (layout(context=3, zero=3), 0.5),
    "qwen2": (layout(tensor=2, context=2, zero=1), 0.5),
    "qwen3": (layout(tensor=2, zero=1), 0.5),
    "qwen3_moe": (layout(context=2, expert=2), 0.5),
    "phi3": (layout(tensor=2, zero=3), 0.5),
    "gemma3_text": (layout(tensor=2, pipeline=2), 0.5),
}


def loss_with_router(model, batch, mask):
    """The mean cross-entropy of the targets, and the router's loss of each sequence and layer."""
    routed = []

    def note(mixture, inputs, _):
        probabilities = (inputs[0] @ mixture.gate.weight.T).softmax(-1)
        if model.config.model_type != "deepseek_v2":
            choices, weight = probabilities.topk(2).indices, model.config.router_aux_loss_coef
        else:
            choices = mixture.route_tokens_to_experts(probabilities.log())[0].view(len(batch), LENGTH, -1)
            weight = model.config.aux_loss_alpha / model.config.num_experts_per_tok
        experts = probabilities.shape[-1]
        counts = torch.nn.functional.one_hot(choices, experts).sum(2).float().mean(1)
        routed.append(weight * experts * (counts * probabilities.mean(1)).sum(1).mean())

    hooks = [each.register_forward_hook(note) for each in model.modules() if hasattr(each, "experts")]
    logits = model(batch[:, :-1], use_cache=False).logits
    for hook in hooks:
        hook.remove()
    losses = torch.nn.functional.cross_entropy(logits.transpose(1, 2), batch[:, 1:], reduction="none")
    return (losses * mask[:, 1:]).sum() / mask[:, 1:].sum().clamp(min=1), sum(routed) / max(len(routed), 1)


def train_reference(model, tokens, mask, clip_norm):
    parameters = list(model.parameters())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": ADAMW["weightDecay"]},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=tuple(ADAMW["betas"]), eps=ADAMW["eps"])
    samples, masks = (
        torch.tensor(each.astype(np.int64)).unfold(0, LENGTH + 1, LENGTH) for each in (tokens, mask)
    )
    for step, share in enumerate([0.5, 1, 1, 2 / 3, 1 / 3]):
        rows = torch.arange(step * BATCH, (step + 1) * BATCH) % len(samples)
        loss = sum(loss_with_router(model, samples[rows], masks[rows]))
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(parameters, clip_norm or float("inf"))
        for group in optimizer.param_groups:
            group["lr"] = ADAMW["lr"] * share
        optimizer.step()
        line = {"loss": loss.item(), "gradNorm": norm.item(), "lr": ADAMW["lr"] * share}
        validates = step + 1 in (3, STEPS)
        yield line | {
            "validationLoss": loss_with_router(model, samples, masks)[0].item() if validates else None
        }


@pytest.mark.parametrize("case", CASES)
def test_every_step_and_update_matches(workspace, case):
    split, clip_norm = CASES[case]
    random_model(MODELS[case]).save_pretrained(workspace.folder / "start", max_shard_size="10KB")
    (workspace.folder / "start/tokenizer.json").write_text("the tokenizer")
    random = np.random.default_rng(0)
    tokens = random.integers(VOCABULARY, size=29 * LENGTH + 5).astype(np.uint16)  # so steps wrap
    mask = random.random(len(tokens)) < np.linspace(0, 1, len(tokens)) % 0.1 * 10  # of unequal density
    mask[: 7 * LENGTH] = mask[BATCH * LENGTH : 2 * BATCH * LENGTH + 1] = (
        False  # a rank's share, and a whole step
    )
    np.save(workspace.folder / "tokens.npy", tokens)
    np.save(workspace.folder / "tokens.mask.npy", mask)

    data = {"path": "tokens.npy", "sequenceLength": LENGTH, "shuffle": False}
    data |= {"validationPath": "tokens.npy", "validateEverySteps": 3}
    train = {"model": "start", "data": data, "steps": STEPS, "optimizer": ADAMW | {"clipNorm": clip_norm}}
    workspace.run(**split | {"train": split["train"] | train})

    reference = load_start(workspace.folder / "start")
    for line, wanted in zip(
        workspace.metrics(), train_reference(reference, tokens, mask, clip_norm), strict=True
    ):
        assert {key: line.get(key) for key in wanted} == pytest.approx(wanted, rel=2e-4)
    exported = load(workspace.output() / "model")
    weights = {
        name: each * SCORE_FACTOR if "q_b_proj" in name else each
        for name, each in reference.state_dict().items()
    }
    torch.testing.assert_close(exported.state_dict(), weights, atol=2e-5, rtol=1e-4)
    text = torch.arange(VOCABULARY)[None]
    torch.testing.assert_close(exported(text).logits, reference(text).logits, atol=1e-3, rtol=0)
    assert not getattr(exported.config, "rope_parameters", {}).get("mscale_all_dim")  # later releases heed it
    assert (workspace.output() / "model/tokenizer.json").read_text() == "the tokenizer"


@pytest.mark.parametrize(
    ("case", "split"),
    [
        ("llama3", layout(replicas=2, zero=3, recompute=True)),
        ("gpt2", layout(tensor=2, pipeline=2)),
        ("opt", layout(context=2)),
        ("mixtral", layout()),
        ("deepseek_v2", layout(context=2)),
        ("phi3", layout(context=2)),  # whose long records turn more slowly than its short ones
        ("gemma3_text", layout(context=4)),
    ],
)
def test_records_that_share_a_sample_are_learned_as_if_each_were_alone(workspace, case, split):
    fields = MODELS[case] | {"router_aux_loss_coef": 0.0, "aux_loss_alpha": 0.0}
    random_model(fields).save_pretrained(workspace.folder / "start")
    length, starts = 150, [0, 1, 9, 64, 65, 141, 150, 450, 520]  # one record runs through two samples
    random = np.random.default_rng(0)
    tokens, mask = random.integers(VOCABULARY, size=4 * length + 1), random.random(4 * length + 1) < 0.7
    mask[starts] = False
    write_packed(workspace.folder / "tokens.npy", tokens, mask, starts, length)
    data = {"path": "tokens.npy", "validationPath": "tokens.npy", "sequenceLength": None}
    train = {"model": "start", "data": data, "steps": 1, "globalBatchSize": 4, "optimizer": {"lr": 0}}
    workspace.run(**split | {"train": split["train"] | train})

    model, total = load_start(workspace.folder / "start"), 0
    for begin, end in pairwise(sorted({*starts, *range(0, len(tokens), length)})):
        record, counts = torch.tensor(tokens[begin : end + 1]), torch.tensor(mask[begin + 1 : end + 1])
        logits = model(record[None, :-1], use_cache=False).logits[0]
        total += torch.nn.functional.cross_entropy(logits[counts], record[1:][counts], reduction="sum")
    loss = total / mask.sum()
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), float("inf"))
    wanted = {"loss": loss.item(), "validationLoss": loss.item(), "gradNorm": norm.item()}
    assert {key: workspace.metrics()[0][key] for key in wanted} == pytest.approx(wanted, rel=2e-5)


def test_a_head_that_is_stored_though_tied_is_used_or_refused(workspace):
    model = random_model(MODELS["llama-tied"])
    model.config.save_pretrained(workspace.folder / "start")
    weights = {name: each.clone() for name, each in model.state_dict().items()}
    np.save(workspace.folder / "tokens.npy", np.arange(99) % VOCABULARY)

    def run(name, code=0):
        save_file(weights, workspace.folder / "start/model.safetensors")
        return workspace.run(
            name, code=code, train={"model": "start", "data": {"path": "tokens.npy"}, "steps": 1}
        )

    run("both")
    weights["model.embed_tokens.weight"][-1, -1] += 1
    assert "lm_head.weight differs from model.embed_tokens.weight" in run("unlike", code=1)
    del weights["model.embed_tokens.weight"]
    run("head")
    assert workspace.losses("head") == workspace.losses("both")


@pytest.mark.parametrize(
    ("case", "stored_as", "token_type", "base"),
    [("gpt2", torch.float16, ">i4", "transformer."), ("mixtral", torch.bfloat16, "<i8", "")],
)
def test_weights_load_however_they_are_stored(workspace, case, stored_as, token_type, base):
    """Without the base model's prefix and with a stored causal mask, or with the experts stacked."""
    model = random_model(MODELS[case]).to(stored_as)
    model.config.save_pretrained(workspace.folder / "start")
    weights = {name.removeprefix(base): each.clone() for name, each in model.state_dict().items()}
    save_file(weights | {"h.0.attn.bias": torch.ones(1)}, workspace.folder / "start/model.safetensors")
    np.save(workspace.folder / "tokens.npy", (np.arange(99) % VOCABULARY).astype(token_type))
    workspace.run(
        **layout(tensor=2, model="start", steps=1, data={"path": "tokens.npy"}, optimizer={"lr": 0})
    )
    exported = load(workspace.output() / "model")
    torch.testing.assert_close(exported.state_dict(), model.float().state_dict(), atol=0, rtol=0)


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
    config = json.loads((workspace.output() / "model/config.json").read_text())
    assert (config["architectures"], config["eos_token_id"]) == (["LlamaForCausalLM"], 2)
