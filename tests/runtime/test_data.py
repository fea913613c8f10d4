"""Each kind of data, and what lies beside it."""

import json
import os
import struct
import subprocess

import numpy as np
import pytest
from support.training import MODEL, TEXT, job, write_packed

TOKENS = np.random.default_rng(0).integers(256, size=30 * 16 + 1)


def write_megatron(prefix, documents, dtype, code):
    lengths = np.array([len(document) for document in documents], np.int32)
    offsets = (np.cumsum(lengths, dtype=np.int64) - lengths) * np.dtype(dtype).itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(lengths) + 1)
    starts = np.arange(len(lengths) + 1, dtype=np.int64)
    prefix.with_suffix(".idx").write_bytes(header + lengths.tobytes() + offsets.tobytes() + starts.tobytes())
    prefix.with_suffix(".bin").write_bytes(np.concatenate(documents).astype(dtype).tobytes())


def test_megatron_data_trains_as_the_same_tokens_do_for_whole_epochs(workspace):
    np.save(workspace.folder / "tokens.npy", TOKENS)
    workspace.run(train={"data": {"path": "tokens.npy"}, "steps": None, "epochs": 3})
    assert len(workspace.losses()) == 8  # 90 samples, 12 at a time
    for index, (path, dtype, code) in enumerate([("a.bin", "<u2", 8), ("a.idx", "<i4", 4), ("a", "<i8", 5)]):
        write_megatron(workspace.folder / "a", np.split(TOKENS, [7, 100]), dtype, code)
        workspace.run(f"megatron{index}", train={"data": {"path": path}, "steps": 8})
        assert workspace.losses(f"megatron{index}") == workspace.losses()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("a.bin", lambda old: old[:-2], "has 960 bytes, and its .idx describes 962"),
        ("a.idx", lambda old: old[:40], "its .idx is cut short"),
        ("a.idx", lambda old: b"TNTIDX" + old[6:], "not in Megatron's mmap format"),
        ("a.idx", lambda old: old[:17] + b"\6" + old[18:], "is no integer"),
        ("a.mask.npy", lambda old: old.replace(b"(481,)", b"(480,)"), "has 480 values for the 481 tokens"),
        ("a.packing.json", lambda old: old.replace(b"16", b"32"), "was packed for 32"),
    ],
)
def test_files_that_do_not_belong_together_are_named(workspace, name, change, message):
    write_megatron(workspace.folder / "a", [TOKENS], "<u2", 8)
    np.save(workspace.folder / "a.mask.npy", TOKENS > 9)
    (workspace.folder / "a.packing.json").write_text('{"sequenceLength": 16}')
    (workspace.folder / name).write_bytes(change((workspace.folder / name).read_bytes()))
    assert message in workspace.run(code=1, train={"data": {"path": "a.bin"}})


def test_packed_data_without_its_mask_is_refused(workspace):
    (workspace.folder / "text.packing.json").write_text('{"sequenceLength": 16}')
    assert "text.mask.npy: is missing" in workspace.run(code=1)


def test_records_are_not_learned_as_raw_text_unless_the_run_began_so(workspace):
    (workspace.folder / "rows.csv").write_text(TEXT)
    for data in ({"path": "rows.csv"}, {"validationPath": "rows.csv"}):
        assert "rows.csv: holds records" in workspace.run(code=1, train={"data": data})
    workspace.run(train={"steps": 2})
    assert "goes on as it began" in workspace.run(train={"data": {"path": "rows.csv"}})


def test_only_a_model_of_bytes_is_given_a_texts_bytes(workspace):
    workspace.run("base", train={"steps": 1, "model": {"vocab_size": 300}})
    model, train = workspace.output("base") / "model", {"steps": 1, "model": "runs/base/model"}
    workspace.run("own", train=train)
    config = json.loads((model / "config.json").read_text())
    del config["deepscale_byte_tokens"]
    (model / "config.json").write_text(json.dumps(config))
    assert "text.txt: is text, whose bytes would be the tokens" in workspace.run(code=1, train=train)
    for first, code in [(1, 1), (0, 0)]:
        (model / "vocab.json").write_text(
            json.dumps({f"<0x{byte:02X}>": first + byte for byte in range(256)})
        )
        workspace.run(code=code, train=train)


def test_tokens_must_be_the_models_and_tell_its_export_where_to_stop(workspace):
    model = workspace.folder / "model"
    model.mkdir()
    (model / "config.json").write_text(json.dumps(MODEL | {"model_type": "llama", "eos_token_id": 0}))
    use = {"tokenizer": "chat", "tokens": {"7": "<end>"}, "endTokens": [7], "chatTemplate": "{{ messages }}"}
    write_packed(workspace.folder / "a.npy", TOKENS, TOKENS > 9, [0], 16, **use)
    train = {"steps": 1, "data": {"path": "a.npy"}}
    (model / "vocab.json").write_text('{"seven": 7}')
    assert "made with the tokenizer of chat" in workspace.run(
        code=1, nodes=2, train=train | {"model": "model"}
    )
    (model / "vocab.json").write_text('{"<end>": 7}')
    workspace.run(train=train | {"model": "model"})
    exported = workspace.output() / "model"
    assert json.loads((exported / "generation_config.json").read_text())["eos_token_id"] == [0, 7]
    assert (exported / "chat_template.jinja").read_text() == use["chatTemplate"]
    (model / "merges.txt").write_text("forgotten at first")
    workspace.run(train=train | {"model": "model"})
    assert (exported / "merges.txt").exists()
    (model / "vocab.json").write_text('{"seven": 7}')
    command = ["deepscale", "export", "runs/job", "again", "--tokenizer=model"]
    done = subprocess.run(command, cwd=workspace.folder, capture_output=True, text=True)
    assert done.returncode == 1 and "trained with another tokenizer" in done.stderr
    workspace.run("inline", train=train)
    assert json.loads((workspace.output("inline") / "model/config.json").read_text())["eos_token_id"] == 7


def test_a_batch_that_no_memory_holds_is_fatal_and_named(workspace):
    train = job(train={"globalBatchSize": 1 << 24})["spec"]["train"]
    variables = os.environ | {"DEEPSCALE_TRAIN": json.dumps(train), "DEEPSCALE_OUTPUT_DIR": "out"}
    command = ["prlimit", f"--data={2 << 30}", "deepscale-trainer"]
    done = subprocess.run(command, cwd=workspace.folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 78 and "out of host memory. Lower train." in done.stderr, done.stderr
