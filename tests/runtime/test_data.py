"""Each kind of data, and what lies beside it."""

import struct

import numpy as np
import pytest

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
