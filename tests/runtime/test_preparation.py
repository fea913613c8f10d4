"""A job gets its own inputs: from the hub, from records, and from the token files of other trainers."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
from cluster import wait_until
from support.hub import TOKEN, serving
from support.tokenizing import template
from support.training import TEXT, children, finish, is_running, job
from support.tuning import bench_with_weights, chats, write_lines

TOKENS = np.random.default_rng(0).integers(256, size=30 * 16 + 1)


def tuning(steps=4, model="model", **data):
    return {"model": model, "steps": steps, "data": {"path": "chats", "sequenceLength": None} | data}


def stored(workspace, name="job"):
    return sorted((workspace.output(name) / ".deepscale/tokens").iterdir())


def test_a_job_trains_on_what_tokenize_would_give_it_and_tokenizes_once(workspace, monkeypatch):
    bench = bench_with_weights(workspace.folder)
    records = write_lines(workspace.folder / "chats/a.jsonl", chats(60))
    held = write_lines(workspace.folder / "chats/held.jsonl", chats(9, seed=1))
    (workspace.folder / "own.jinja").write_text(template("{{ m.content }}."))
    for path, name in ((held, "held.npy"), (records, "ahead.npy")):
        bench.output = workspace.folder / name
        ahead = bench.run(path, length=64, chat_template=workspace.folder / "own.jinja")
    workspace.run("ahead", train=tuning(path="ahead.npy", validationPath="held.npy"))

    data = {"validationPath": "chats/held.jsonl", "chatTemplate": "own.jinja"}
    before, _, after = workspace.run(train=tuning(2, **data)).partition("step 1/2")
    assert "data: " + ahead.description["counts"] in before and after
    assert ahead.description["preview"][1] in before and "validation: 9 records read" in before

    # A restart needs none of the libraries.
    (workspace.folder / "absent").mkdir()
    for library in ("transformers", "numpy", "pyarrow", "huggingface_hub"):
        (workspace.folder / f"absent/{library}.py").write_text("raise ImportError('is not installed')")
    with monkeypatch.context() as bare:
        bare.setenv("PYTHONPATH", str(workspace.folder / "absent"))
        assert "tokenizing" not in workspace.run(train=tuning(**data))
    assert workspace.losses() == workspace.losses("ahead")
    assert workspace.metrics()[-1]["validationLoss"] == workspace.metrics("ahead")[-1]["validationLoss"]
    assert (workspace.output() / "model/chat_template.jinja").read_text() == template("{{ m.content }}.")

    write_lines(records, chats(61))
    assert "holds other tokens" in workspace.run(code=1, train=tuning(6, **data))
    assert len(stored(workspace)) == 3
    workspace.run(train=tuning(6, **data) | {"resume": "force"})
    assert len(stored(workspace)) == 2


def test_a_faulty_record_ends_the_job_before_it_trains(workspace):
    bench_with_weights(workspace.folder)
    write_lines(workspace.folder / "chats/a.jsonl", [*chats(3), {"question": "Who?"}])
    printed = workspace.run(code=1, nodes=2, train=tuning())
    assert (
        'chats/a.jsonl:4: needs "text"' in printed and "attempt" not in printed and "training" not in printed
    )


def test_nodes_share_the_work_and_one_that_is_lost_in_it_changes_nothing(workspace):
    bench = bench_with_weights(workspace.folder)
    records = [each | {"note": "x" * 1000} for each in chats(2000)]
    bench.run(write_lines(workspace.folder / "chats/a.jsonl", records), length=64)
    with workspace.start(nodes=2, train=tuning(1)) as run:

        def helpers():
            ranks = [rank for agent in children(run.pid) for rank in children(agent)]
            return [(rank, helper) for rank in ranks for helper in children(rank)]

        wait_until(lambda: len(helpers()) == 2, "both nodes to tokenize")
        [_, (rank, helper)] = helpers()
        os.kill(rank, signal.SIGKILL)
        printed = finish(run, 0)
    assert "starting attempt 2" in printed and "on 2 nodes" in printed and not is_running(helper)
    [folder] = stored(workspace)
    assert (folder / "tokens.npy").read_bytes() == bench.output.read_bytes()


def test_a_model_from_the_hub_is_planned_trained_and_resumed_without_the_hub(workspace, monkeypatch):
    bench = bench_with_weights(workspace.folder)
    bench.records(*chats(60), length=64)
    train = tuning(2, "hf://mill/rye", path="out.npy")
    with serving(workspace.folder, monkeypatch) as hub:
        commit = hub.add("mill/rye", workspace.folder / "model")
        hub.fault = "gated"
        assert workspace.run(code=1, train=train).count("hf://mill/rye: is gated") == 1
        variables = os.environ | {"DEEPSCALE_TRAIN": json.dumps(train), "DEEPSCALE_OUTPUT_DIR": "runs/job"}
        subprocess.run(
            ["deepscale-agent", "describe-model", "said"], cwd=workspace.folder, env=variables, check=True
        )
        assert json.loads((workspace.folder / "said").read_text())["isRefused"]

        monkeypatch.setenv("HF_TOKEN", TOKEN)
        plan = subprocess.run(
            ["deepscale", "plan", "-"],
            input=json.dumps(job(train=train)),
            cwd=workspace.folder,
            text=True,
            capture_output=True,
        )
        assert plan.returncode == 0 and set(hub.downloads()) == {"config.json"}, plan.stderr
        printed = workspace.run(nodes=2, train=train)
        assert (
            commit in printed
            and "from the model's weights" in printed
            and hub.downloads().count("model.safetensors") == 1
        )
    printed += workspace.run(nodes=2, train=train | {"steps": 4})
    assert not any(
        TOKEN.encode() in file.read_bytes()
        for file in (workspace.folder / "runs").rglob("*")
        if file.is_file()
    )
    workspace.run("local", nodes=2, train=tuning(path="out.npy"))
    assert workspace.losses() == workspace.losses("local") and TOKEN not in printed


def test_the_files_of_llmc_nanogpt_and_nanotron_train_as_the_same_tokens_do(workspace):
    np.save(workspace.folder / "a.npy", TOKENS)
    workspace.run(train={"data": {"path": "a.npy"}})
    (workspace.folder / "shards").mkdir()
    for number, part in ((2, TOKENS[: 7 * 16 + 1]), (10, TOKENS[7 * 16 :])):
        header = np.array([20240520, 1, len(part)] + [0] * 253, "<i4")
        (workspace.folder / f"shards/llmc-{number}.bin").write_bytes(
            header.tobytes() + part.astype("<u2").tobytes()
        )
    TOKENS.astype("<u4").tofile(workspace.folder / "a.ds")
    for name, data in {
        "llmc": {"path": "shards/llmc-*.bin"},
        "bare": {"path": "a.ds", "dtype": "uint32"},
    }.items():
        workspace.run(name, train={"data": data})
        assert workspace.losses(name) == workspace.losses()
    assert "dtype: has no effect" in workspace.run("text", code=1, train={"data": {"dtype": "uint16"}})


def test_a_mix_with_samples_held_out_is_the_same_in_any_layout_and_part_of_the_run(workspace):
    np.save(workspace.folder / "a.npy", TOKENS)
    sources = [{"path": "a.npy", "weight": 3}, {"path": "text.txt"}]
    data = {"path": None, "sources": sources, "validationFraction": 0.1}
    assert "source 1 has 27 samples and gives 75%" in workspace.run(train={"data": data})
    workspace.run("split", nodes=2, train={"data": data})
    assert workspace.losses("split") == pytest.approx(workspace.losses(), rel=1e-5)
    assert workspace.metrics("split")[-1]["validationLoss"] == pytest.approx(
        workspace.metrics()[-1]["validationLoss"], rel=1e-5
    )
    sources[0]["weight"] = 1
    printed = workspace.run(code=1, train={"data": data | {"validationFraction": None}})
    assert "train.data.sources was [0.75,0.25]" in printed and "validationFraction was 0.1" in printed


def test_packed_tokens_that_have_lost_their_mask_are_refused_and_plain_ones_train(workspace):
    data = bench_with_weights(workspace.folder).records(*chats(40), length=64)
    np.save(workspace.folder / "part.npy", data.tokens[:1000])
    assert 'part.npy: is padded with "</s>" and has no mask' in workspace.run(
        code=1, train=tuning(path="part.npy", sequenceLength=16)
    )
    np.save(workspace.folder / "plain.npy", np.concatenate([TOKENS, [1, 1, 1], TOKENS, [9] * 7]))
    workspace.run(train=tuning(path="plain.npy", sequenceLength=16))


def test_a_run_that_began_on_a_texts_bytes_is_not_tokenized_now(workspace):
    bench_with_weights(workspace.folder)
    (workspace.folder / "text.txt").write_text(TEXT, "utf-16")
    model = workspace.folder / "model"
    (model / "config.json").write_text(
        (model / "config.json").read_text().replace("{", '{"deepscale_byte_tokens": true,')
    )
    (model / "tokenizer.json").rename(workspace.folder / "aside")
    workspace.run(nodes=2, train=tuning(2, path="text.txt"))
    assert len(list(workspace.output().glob(".deepscale/text-indexes/*"))) == 1
    (workspace.folder / "aside").rename(model / "tokenizer.json")
    assert "goes on as it began" in workspace.run(train=tuning(path="text.txt"))
