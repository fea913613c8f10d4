"""ckpt-summarize, on files that the real libraries wrote."""

import argparse
import collections
import enum
import json
import os
import pickle
import random
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
from safetensors.torch import save_file

RELEASED_CHECKPOINT = Path(__file__).parents[2] / "runtime/checkpoint-v1"
DTYPES = ["float32", "float16", "bfloat16", "float64", "int64", "int8", "uint8", "bool", "float8_e4m3fn"]
FORMATS = {
    "torch-zip": {},
    "torch-zip-5": {"pickle_protocol": 5},
    "torch-legacy": {"_use_new_zipfile_serialization": False},
}


class Stage(enum.Enum):
    SECOND = 2


def run(path, *flags):
    return subprocess.run(["ckpt-summarize", path, *flags], capture_output=True, text=True, timeout=120)


def summary(path):
    done = run(path, "-o", "json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return found | {"entries": {"/".join(entry.pop("path")): entry for entry in found["entries"]}}


def complaint(path):
    done = run(path)
    assert (done.returncode, done.stdout) == (1, "") and str(path) in done.stderr
    return done.stderr


def described(tensor, counted=True):
    dtype = str(tensor.dtype).removeprefix("torch.")
    return {"dtype": dtype, "shape": list(tensor.shape), "bytes": tensor.nbytes, "counted": counted}


def tensors():
    return {name: torch.ones(3, index + 1).to(getattr(torch, name)) for index, name in enumerate(DTYPES)}


@pytest.mark.parametrize("form", FORMATS)
def test_what_torch_saved_is_listed(tmp_path, form):
    layer = torch.nn.Linear(4, 5)
    flat = torch.zeros(10)
    loop = {"n": 1}
    loop["self"] = loop
    own = tensors() | {
        "view": flat[2:8].view(2, 3),
        "scalar": torch.tensor(1.0),
        "array": np.ones((2, 7), "u2"),
    }
    values = {
        "step": 7,
        "debt": -(2**40),
        "lr": 3e-4,
        "name": "é\n",
        "on": True,
        "none": None,
        "betas": [0.9, 1],
    }
    rest = {
        "state": layer.state_dict(),
        "module": layer,
        "args": argparse.Namespace(depth=2, stage=Stage.SECOND, size=torch.Size([2, 3]), dtype=torch.half),
        "numbers": collections.defaultdict(
            list, {(1, 2): np.float64(0.1), 3: np.int64(-200), 4: float("inf")}
        ),
        "long": list(range(100)),
        "meta": torch.empty(9, 9, device="meta"),
        "loop": loop,
    }
    torch.save(own | values | rest, tmp_path / "a.pt", **FORMATS[form])

    found = summary(tmp_path / "a.pt")
    entries = found["entries"]
    assert form.startswith(found["format"]) and found["fileBytes"] == (tmp_path / "a.pt").stat().st_size
    assert {key: entries[key] for key in own} == {key: described(tensor) for key, tensor in own.items()}
    assert {key: entries[key]["value"] for key in values} == values
    assert entries["state/weight"] == described(layer.weight)
    assert entries["module"]["type"] == "torch.nn.modules.linear.Linear"
    assert entries["module/_parameters/weight"] == described(layer.weight, counted=False)
    assert [entries[f"args/{key}"]["value"] for key in vars(rest["args"])] == [
        2,
        [2],
        [2, 3],
        "torch.float16",
    ]
    assert [entries[f"numbers/{key}"]["value"] for key in ("[1,2]", 3, 4)] == [0.1, -200, "inf"]
    assert entries["long"] == {"value": list(range(16)), "length": 100}
    assert entries["meta"] == described(rest["meta"], counted=False)
    assert entries["loop/self"] == {"sameAs": "loop"}
    assert found["total"]["bytes"] == sum(each.nbytes for each in own.values()) + 25 * 4
    assert "state: dict\n  weight: float32 [5,4], 80 B\n" in run(tmp_path / "a.pt").stdout


def test_safetensors_are_listed_alone_and_in_a_folder(tmp_path):
    save_file(tensors(), tmp_path / "a.safetensors", {"note": "\x1b[2J"})
    wanted = {key: described(tensor) for key, tensor in tensors().items()}
    notes = {"__metadata__": {"type": "dict"}, "__metadata__/note": {"value": "\x1b[2J"}}
    assert summary(tmp_path / "a.safetensors")["entries"] == wanted | notes
    assert "\x1b" not in run(tmp_path).stdout
    torch.save(torch.ones(2), tmp_path / "b.bin")
    assert summary(tmp_path)["total"]["tensors"] == len(DTYPES) + 1


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    ("header", "size", "is_valid"),
    [
        ({"a": entry("C64", [1], 0, 8), "b": entry("F8_E8M0", [2], 8, 10)}, 10, True),
        ({"a": entry("F4", [2, 3], 3, 6), "b": entry("F6_E3M2", [4], 0, 3)}, 6, True),
        ({"a": entry("U8", [], 0, 1), "b": entry("U8", [0], 0, 0), "__metadata__": None}, 1, True),
        ({"a": entry("F4", [3], 0, 1)}, 1, False),
        ({"a": entry("F12", [2], 0, 3)}, 3, False),
        ({"a": entry("U8", [2], 0, 2), "b": entry("U8", [2], 1, 3)}, 3, False),
        ({"a": entry("U8", [1], 0, 1), "b": entry("U8", [1], 2, 3)}, 3, False),
        ({"a": entry("U8", [1], 0, 1)}, 2, False),
        ({"__metadata__": {"step": 1}}, 0, False),
    ],
)
def test_a_safetensors_file_gets_the_verdict_of_the_library(tmp_path, header, size, is_valid):
    text = json.dumps(header).encode()
    content = len(text).to_bytes(8, "little") + text + bytes(size)
    (tmp_path / "a").write_bytes(content)
    if is_valid:
        sizes = {name: len(tensor["data"]) for name, tensor in safetensors.deserialize(content)}
        assert (
            sizes.items()
            <= {k: v.get("bytes") for k, v in summary(tmp_path / "a")["entries"].items()}.items()
        )
    else:
        complaint(tmp_path / "a")
        with pytest.raises(safetensors.SafetensorError):
            safetensors.deserialize(content)


def test_a_deepscale_checkpoint_shows_whole_tensors(tmp_path):
    folder = tmp_path / "checkpoints/step-2"
    shutil.copytree(RELEASED_CHECKPOINT, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    entries = summary(tmp_path)["entries"]
    assert entries["step"] == {"value": manifest["step"]}
    assert all(entries[name]["shape"] == tensor["shape"] for name, tensor in manifest["tensors"].items())
    os.truncate(folder / "shard-00001.safetensors", 100)
    assert "shard-00001.safetensors: is cut short" in complaint(folder)


def test_nothing_that_a_pickle_names_is_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"call": Maker()}, tmp_path / "a.pt")
    assert summary(tmp_path / "a.pt")["entries"]["call"]["type"] == "posix.mkdir"
    assert not (tmp_path / "made").exists()


def test_20_gb_are_listed_without_reading_them(tmp_path):
    with torch.serialization.skip_data():  # which leaves holes in the file
        torch.save({f"w{n}": torch.empty(5 * 10**9 // 40) for n in range(40)}, tmp_path / "a.pt")
    # From a small process, since a child's peak starts at its parent's.
    measure = (
        "import resource as r, subprocess as s; s.run(['ckpt-summarize', 'a.pt']); print(r.getrusage(-1)[2])"
    )
    lines = subprocess.check_output(["python", "-c", measure], cwd=tmp_path, text=True).splitlines()
    assert "40 tensors, 5000000000 elements, 18.6 GiB" in lines and int(lines[-1]) < 50_000  # KiB


@pytest.mark.parametrize("form", ["torch-zip", "torch-legacy", "safetensors"])
def test_a_cut_file_is_refused_and_a_damaged_one_never_crashes(tmp_path, form):
    path = tmp_path / "a"
    save_file(tensors(), path) if form == "safetensors" else torch.save(tensors(), path, **FORMATS[form])
    whole = path.read_bytes()
    for size in (20, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert "is cut short" in complaint(path)
    draws = random.Random(0)
    for _ in range(100):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[draws.randrange(len(whole))] = draws.randrange(256)
        path.write_bytes(damaged)
        assert subprocess.run(["ckpt-summarize", path], capture_output=True).returncode in (0, 1)


def test_foreign_and_absurd_files_are_refused(tmp_path):
    path = tmp_path / "a.pt"
    assert "No such file" in complaint(path) and "holds no checkpoint" in complaint(tmp_path)
    for contents, cause in {
        b"": "is empty",
        b"<html>Not found</html>": "is neither a torch.save file",
        b"version https://git-lfs": "git lfs pull",
        b"GGUF\3\0\0\0": "GGUF",
        b"\x80\2N" + b"\x85" * 1_000_000 + b".": "nested more than 64 deep",
        b"\x80\2" + b"N" * 4_000_000: "more than 3 million",
        b"\x80\2Nr\xff\xff\xff\xff.": "damaged pickle",
    }.items():
        path.write_bytes(contents)
        assert cause in complaint(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "")
    assert "without a data.pkl" in complaint(path)


def test_shared_parts_are_listed_once(tmp_path):
    value = {"leaf": 1}
    for _ in range(60):
        value = [value, value]
    (tmp_path / "a").write_bytes(pickle.dumps(value))
    assert len(summary(tmp_path / "a")["entries"]) == 122
