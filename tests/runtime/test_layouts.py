"""Layouts agree with each other where no outside reference can: in random weights, dropout and rounding."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.training import MODEL, TEXT, layout

WITHOUT_LLAMAS = dict.fromkeys(MODEL)
GPT2 = WITHOUT_LLAMAS | {"model_type": "gpt2", "vocab_size": 131, "n_embd": 16, "n_layer": 3, "n_head": 4}
MIXTRAL = {
    "model_type": "mixtral",
    "num_local_experts": 4,
    "attention_dropout": 0.2,
    "router_aux_loss_coef": 0.3,
}
LIKE_SGD = {"lr": 0.3, "eps": 1}  # or Adam would hide a gradient that is scaled wrongly


def curves(workspace, name):
    return np.array([(line["loss"], line["gradNorm"]) for line in workspace.metrics(name)], float)


def weights(workspace, name):
    return load_file(workspace.output(name) / "model/model.safetensors")


def assert_agree(workspace, splits, **train):
    workspace.run("plain", train=train)
    for index, split in enumerate(splits):
        workspace.run(f"split{index}", **layout(**split | train))
        np.testing.assert_allclose(curves(workspace, f"split{index}"), curves(workspace, "plain"), rtol=1e-4)
        torch.testing.assert_close(weights(workspace, f"split{index}"), weights(workspace, "plain"))


@pytest.mark.parametrize(
    ("model", "splits"),
    [
        (
            GPT2,
            [
                {"tensor": 4, "recompute": True},
                {"tensor": 2, "context": 3, "zero": 1},
                {"replicas": 2, "pipeline": 3, "zero": 2, "microBatchSize": 3},
            ],
        ),
        (
            MIXTRAL,
            [
                {"replicas": 4, "expert": 2, "zero": 1, "microBatchSize": 1},
                {"replicas": 2, "tensor": 2, "pipeline": 2, "expert": 2, "zero": 3, "recompute": True},
            ],
        ),
    ],
    ids=["gpt2", "mixtral"],
)
def test_with_dropout_the_routers_loss_and_a_mask(workspace, model, splits):
    np.save(workspace.folder / "text.mask.npy", np.array([letter.isdigit() for letter in TEXT]))
    assert_agree(workspace, splits, model=model, optimizer=LIKE_SGD, steps=4, data={"sequenceLength": 13})


def test_virtual_stages_and_context_with_adapters_that_drop_and_a_validation(workspace):
    splits = [
        {"pipeline": 2, "virtual": 3, "context": 2, "zero": 3, "microBatchSize": 4},
        {"pipeline": 3, "virtual": 2, "microBatchSize": 6, "recompute": True},  # fewer than the stages
    ]
    train = {"model": {"num_hidden_layers": 7}, "lora": {"rank": 2, "dropout": 0.2}, "optimizer": LIKE_SGD}
    assert_agree(workspace, splits, **train, steps=3, data={"validationFraction": 0.3})
    losses = [workspace.metrics(name)[-1]["validationLoss"] for name in ("plain", "split0", "split1")]
    assert losses == pytest.approx(losses[:1] * 3, rel=1e-5)


def test_four_times_the_length_on_four_times_the_ranks_takes_little_more_memory(workspace):
    train = {"steps": 2, "globalBatchSize": 1, "microBatchSize": 1}
    model = {"num_hidden_layers": 8, "num_key_value_heads": 4, "intermediate_size": 112}
    for context in (1, 4):
        split = layout(context=context, model=model, data={"sequenceLength": 512 * context}, **train)
        workspace.run(f"context{context}", **split)
    plain, shared = (workspace.metrics(name)[-1]["peakBytes"] for name in ("context1", "context4"))
    print(shared / plain)
    assert shared <= 1.3 * plain


def test_dropout_acts_and_differs_between_steps_and_layers_start_unlike(workspace):
    (workspace.folder / "text.txt").write_text("abcd" * 99)  # every sample is the same
    train = {
        "optimizer": {"lr": 0},
        "steps": 3,
        "data": {"validationPath": "text.txt", "validateEverySteps": 1},
    }
    workspace.run(**layout(pipeline=3, model=GPT2, **train))
    assert len(set(workspace.losses())) == 3
    assert len({line["validationLoss"] for line in workspace.metrics()}) == 1
    matrices = [each.flatten()[:8].tolist() for each in weights(workspace, "job").values() if each.dim() > 1]
    assert len(set(map(tuple, matrices))) == len(matrices)


def test_a_model_smaller_than_its_ranks_padding_and_experts_that_get_no_token(workspace):
    np.save(workspace.folder / "tokens.npy", np.arange(50) % 3)
    sizes = {
        "vocab_size": 3,
        "hidden_size": 2,
        "intermediate_size": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
    }
    model = sizes | {
        "model_type": "mixtral",
        "num_local_experts": 8,
        "num_experts_per_tok": 1,
        "initializer_range": 1,
    }
    splits = [{"replicas": 4, "expert": 4, "zero": 3}, {"replicas": 4, "expert": 2, "zero": 2}]
    data = {"path": "tokens.npy", "sequenceLength": 1}
    assert_agree(
        workspace, splits, model=model, optimizer=LIKE_SGD, data=data, globalBatchSize=4, microBatchSize=1
    )


def test_zero3_on_four_ranks_takes_at_most_035_of_the_memory(workspace):
    model = {"hidden_size": 128, "intermediate_size": 384, "num_hidden_layers": 24}
    peaks = []
    for stage in range(4):
        workspace.run(
            f"zero{stage}",
            **layout(
                replicas=4,
                zero=stage,
                model=model,
                steps=3,
                globalBatchSize=4,
                microBatchSize=1,
                data={"sequenceLength": 2},
            ),
        )
        peaks.append(workspace.metrics(f"zero{stage}")[-1]["peakBytes"])
    print([round(peak / peaks[0], 3) for peak in peaks])
    assert peaks == sorted(peaks, reverse=True) and peaks[3] <= 0.35 * peaks[0]


def test_recompute_saves_memory_and_changes_no_bit(workspace):
    train = {
        "model": {"num_hidden_layers": 8, "attention_dropout": 0.1},
        "data": {"sequenceLength": 128},
        "steps": 2,
    }
    for name in ("kept", "recomputed"):
        workspace.run(name, train=train | {"recompute": name != "kept"})
    assert (curves(workspace, "kept") == curves(workspace, "recomputed")).all()
    assert workspace.metrics("recomputed")[-1]["peakBytes"] < 0.5 * workspace.metrics("kept")[-1]["peakBytes"]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_rounds_but_follows_fp32(workspace, precision):
    train = {"model": MIXTRAL, "optimizer": LIKE_SGD, "steps": 3}
    workspace.run("exact", train=train)
    workspace.run(
        "half", **layout(replicas=2, tensor=2, pipeline=2, expert=2, zero=3, precision=precision, **train)
    )
    assert workspace.losses("half") != workspace.losses("exact")
    np.testing.assert_allclose(curves(workspace, "half"), curves(workspace, "exact"), rtol=2e-2)


def test_bf16_gradients_accumulate_in_fp32(workspace):
    (workspace.folder / "text.txt").write_text("abcd" * 99)
    for batch in (1, 1024):  # a bf16 sum of equal terms stops growing after 256
        train = {"precision": "bf16", "steps": 1, "globalBatchSize": batch, "microBatchSize": 1}
        workspace.run(
            f"batch{batch}", train=train | {"data": {"sequenceLength": 4}, "model": {"num_hidden_layers": 1}}
        )
    np.testing.assert_allclose(curves(workspace, "batch1024"), curves(workspace, "batch1"), rtol=1e-4)


def test_an_overflow_on_one_rank_skips_the_step_on_all(workspace):
    (workspace.folder / "text.txt").write_text("abcd" * 16 + "a")  # one global batch
    np.save(workspace.folder / "text.mask.npy", np.arange(65) < 17)  # only the first rank has any gradient
    train = {"precision": "fp16", "globalBatchSize": 4, "microBatchSize": 1, "data": {"shuffle": False}}
    split = {"replicas": 2, "pipeline": 2, "zero": 2, "offload": True}
    workspace.run(**layout(**split, **train, steps=8, lossScale={"initial": 2**24, "backoff": 2**-4}))
    lines = workspace.metrics()
    skipped = sum(line["gradNorm"] is None for line in lines)
    assert 0 < skipped < 6
    assert [line["lossScale"] for line in lines] == [2 ** (24 - 4 * min(step, skipped)) for step in range(8)]

    workspace.run(
        "never", **layout(**split, **train, steps=8 - skipped, lossScale={"initial": lines[-1]["lossScale"]})
    )
    assert workspace.losses()[skipped:] == workspace.losses("never")


def test_gloo_takes_a_list_of_interfaces_and_a_wrong_one_is_named(workspace, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo,lo")
    workspace.run(**layout(replicas=2))
    assert len(workspace.losses()) == 6
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo,absent0")
    assert "no network interface 'absent0'" in workspace.run("wrong", code=1, **layout(replicas=2))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    "attention", [{"attention_dropout": 0.1}, {"sliding_window": 100}], ids=["dropout", "window"]
)
def test_attention_makes_no_matrix_of_all_positions(workspace, attention, precision):
    length = 4096
    model = {"model_type": "mixtral", "num_local_experts": 2, "num_hidden_layers": 1} | attention
    train = {"steps": 1, "globalBatchSize": 1, "microBatchSize": 1, "data": {"sequenceLength": length}}
    workspace.run(train=train | {"model": model, "precision": precision})
    assert workspace.metrics()[0]["peakBytes"] < 2 * length**2  # of one head in 16 bits


@pytest.mark.parametrize("model", [GPT2, MIXTRAL], ids=["gpt2", "mixtral"])
def test_the_plain_operations_train_alike_and_drop_the_same(workspace, monkeypatch, model):
    train = {"model": model, "optimizer": LIKE_SGD, "steps": 3}
    workspace.run("fused", train=train)
    monkeypatch.setenv("DEEPSCALE_KERNELS", "plain")
    workspace.run("plain", **layout(tensor=2, context=2, **train))
    np.testing.assert_allclose(curves(workspace, "plain"), curves(workspace, "fused"), rtol=1e-4)
