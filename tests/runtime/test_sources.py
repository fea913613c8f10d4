"""What else `train.model` may be: pickled weights, another run, or a model with too few tokens."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file
from support.models import MODELS, VOCABULARY, load, random_model
from support.training import layout, merged
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

STILL = {"data": {"path": "tokens.npy"}, "steps": 1, "optimizer": {"lr": 0}}


def weights(workspace, name="job"):
    return load_file(workspace.output(name) / "model/model.safetensors")


@pytest.fixture(autouse=True)
def tokens(workspace):
    np.save(workspace.folder / "tokens.npy", np.arange(999) % VOCABULARY)


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip, in one file", "legacy, in shards"])
def test_pickled_weights_load_whatever_their_strides(workspace, is_zip):
    model, folder = random_model(MODELS["gpt2"]), workspace.folder / "start"
    model.config.save_pretrained(folder)
    stored = dict(model.state_dict()) | {
        "transformer.h.0.attn.bias": torch.ones(1, 1, 4, 4, dtype=torch.bool)
    }
    name = "transformer.h.1.mlp.c_fc.weight"
    stored[name] = torch.cat([stored[name], stored[name]]).T.contiguous().T[len(stored[name]) :]
    files = {key: "pytorch_model.bin" if is_zip else f"part-{i % 2}.bin" for i, key in enumerate(stored)}
    if not is_zip:
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))

    def save():
        for file in set(files.values()):
            own = {key: each for key, each in stored.items() if files[key] == file}
            torch.save(own, folder / file, _use_new_zipfile_serialization=is_zip)

    save()
    workspace.run(nodes=2, train=STILL | {"model": "start"})
    torch.testing.assert_close(
        load(workspace.output() / "model").state_dict(), model.state_dict(), atol=0, rtol=0
    )
    workspace.run("lora", train=STILL | {"model": "start", "lora": {"rank": 2}})
    workspace.output("lora").rename(workspace.folder / "moved")
    for number, flags in enumerate([[], ["--base=start"]]):
        subprocess.run(
            ["deepscale", "export", "moved", f"out/{number}", *flags], cwd=workspace.folder, check=True
        )
        torch.testing.assert_close(
            load_file(workspace.folder / f"out/{number}/model.safetensors"), weights(workspace)
        )
    stored[name] = stored[name] + 1
    save()
    assert "starts from other weights" in workspace.run(code=1, train=STILL | {"model": "start", "steps": 2})


def test_a_pickle_is_never_run_and_a_short_one_is_named(workspace):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(workspace.folder / "ran"),)

    model, file = random_model(MODELS["llama3"]), workspace.folder / "start/pytorch_model.bin"
    model.config.save_pretrained(file.parent)
    torch.save(model.state_dict() | {"extra": Trap()}, file)
    assert "pytorch_model.bin: extra is no tensor" in workspace.run(code=1, train=STILL | {"model": "start"})
    file.write_bytes(file.read_bytes()[:-999])
    assert "pytorch_model.bin: is cut short" in workspace.run(code=1, train=STILL | {"model": "start"})
    assert not (workspace.folder / "ran").exists() and not list(
        workspace.output().glob(".deepscale/converted/*")
    )


@pytest.mark.parametrize("lora", [None, {"rank": 2}], ids=["whole", "adapters"])
def test_another_run_gives_its_unrounded_weights(workspace, lora):
    random_model(MODELS["llama3"]).bfloat16().save_pretrained(workspace.folder / "start")
    workspace.run(
        "first", train={"model": "start", "data": STILL["data"], "lora": lora, "exportDtype": "fp32"}
    )
    workspace.run("folder", train=STILL | {"model": "runs/first", "exportDtype": "fp32"})
    torch.testing.assert_close(weights(workspace, "folder"), weights(workspace, "first"), atol=0, rtol=0)

    train = STILL | {"model": "runs/first/checkpoints/step-4"}
    workspace.run(train=train)
    assert {each.dtype for each in weights(workspace).values()} == {torch.bfloat16}
    assert workspace.losses() != workspace.losses("folder")
    shutil.rmtree(workspace.folder / train["model"])
    assert "from checkpoint" in workspace.run(train=train | {"steps": 2})
    workspace.run("first", train={"model": "start", "data": STILL["data"], "lora": lora, "steps": 8})
    assert "keeps to the weights" in workspace.run(
        "folder", train=STILL | {"model": "runs/first", "steps": 2}
    )
    assert "this job's own output" in workspace.run("first", code=1, train=train | {"model": "runs/first"})


def add_tokenizer(workspace):
    """It has three added tokens, which new.txt uses and old.txt does not."""
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w2")
    tokenizer.add_tokens(["<new>", "<newer>", "<newest>"])
    tokenizer.save_pretrained(workspace.folder / "start")
    (workspace.folder / "new.txt").write_text("w1 <new> w5 <newer> " * 60)
    (workspace.folder / "old.txt").write_text("w1 w5 " * 120)
    return tokenizer


def test_lora_trains_the_embedding_for_tokens_on_spare_rows_or_if_it_is_told_to(workspace):
    model = random_model(MODELS["llama3"] | {"vocab_size": VOCABULARY + 8})
    model.lm_head.weight.data[VOCABULARY:] = model.lm_head.weight.data[-1].clone()
    model.save_pretrained(workspace.folder / "start")
    add_tokenizer(workspace)

    def trained(name, text, **lora):
        train = {"model": "start", "lora": {"rank": 2} | lora, "data": {"path": text}, "steps": 1}
        printed = workspace.run(name, train=train)
        return printed, not weights(workspace, name)["lm_head.weight"].equal(model.lm_head.weight)

    printed, has_changed = trained("new", "new.txt")
    assert has_changed and "has never learned the token <new>" in printed
    assert not trained("old", "old.txt")[1]
    assert trained("told", "old.txt", trainEmbeddings=True)[1]


@pytest.mark.parametrize("case", ["llama3", "llama-tied"])
def test_added_tokens_grow_the_embedding_as_in_transformers(workspace, case):
    start = workspace.folder / "start"
    model = random_model(MODELS[case])
    model.save_pretrained(start)
    tokenizer = add_tokenizer(workspace)

    train = STILL | {"model": "start"}
    assert "grows from 23 to 26 tokens" in workspace.run(**merged(layout(tensor=2), {"train": train}))
    model.resize_token_embeddings(len(tokenizer))
    torch.testing.assert_close(
        load(workspace.output() / "model").state_dict(), model.state_dict(), atol=1e-4, rtol=0
    )

    train = {"model": "start", "lora": {"rank": 2}, "data": {"path": "new.txt"}, "steps": 2}
    workspace.run("new", train=train)
    workspace.run("new", **merged(layout(pipeline=2), {"train": train | {"steps": 4}}))
    exported, text = load(workspace.output("new") / "model"), torch.arange(len(tokenizer))[None]
    adapted = AutoPeftModelForCausalLM.from_pretrained(workspace.output("new") / "adapter")
    torch.testing.assert_close(adapted(text).logits, exported(text).logits, atol=1e-4, rtol=0)
    assert not exported.lm_head.weight[-2].allclose(exported.lm_head.weight[-3], atol=1e-3)
    assert "grows" not in workspace.run("old", train=train | {"data": {"path": "old.txt"}})
