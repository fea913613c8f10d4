"""Models from the hub, through the real library and a server on loopback."""

import json
import shutil
import time

import pytest
from deepscale_tokenize import hub, pins, vocabulary
from deepscale_tokenize.problems import InputError, ignore_progress
from huggingface_hub import constants
from support.hub import TOKEN, serving


@pytest.fixture
def server(bench, monkeypatch):
    with serving(bench.folder, monkeypatch) as server:
        # The library has read the variables when it was imported.
        monkeypatch.setattr(constants, "ENDPOINT", server.endpoint)
        monkeypatch.setattr(
            constants,
            "HUGGINGFACE_CO_URL_TEMPLATE",
            server.endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(bench.folder / "cache"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(bench.folder / "no-token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(time, "sleep", lambda _: None)  # between tries
        for name in ("config.json", "model.safetensors", "pytorch_model.bin", "README.md"):
            (bench.folder / "model" / name).write_text(json.dumps({"file": name}))
        server.commit = server.add("mill/rye", bench.folder / "model")
        yield server


def download(bench, model="hf://mill/rye", run="one"):
    return bench.folder / pins.download(model, bench.folder / "runs" / run, ignore_progress, print)


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_it_takes_only_what_training_needs_and_only_once_for_all_runs(bench, server):
    folder = download(bench)
    needed = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    assert names(folder) == sorted([*needed, "deepscale_hub.json"])
    assert json.loads((folder / "deepscale_hub.json").read_text()) == {
        "name": "mill/rye",
        "revision": server.commit,
    }
    assert download(bench, run="two") == folder and sorted(server.downloads()) == needed
    (folder / "model.safetensors").unlink()
    assert not pins.look_up("hf://mill/rye", bench.folder / "runs/one")["folder"]
    assert (download(bench) / "model.safetensors").exists()


def test_without_safetensors_it_takes_the_shards_that_the_index_names(bench, server):
    model = bench.folder / "model"
    (model / "model.safetensors").rename(model / "adapter_model.safetensors")
    (model / "pytorch_model.bin").rename(model / "pytorch_model-1.bin")
    with pytest.raises(InputError, match="has no model.safetensors or pytorch_model.bin"):
        download(bench, f"hf://mill/rye@{server.add('mill/rye', model, 'bare')}")
    (model / "pytorch_model.bin.index.json").write_text('{"weight_map": {"a": "pytorch_model-1.bin"}}')
    server.add("mill/rye", model, "refs/pr/1")
    found = names(download(bench, "hf://mill/rye@refs/pr/1"))
    assert [name for name in found if "model" in name] == [
        "pytorch_model-1.bin",
        "pytorch_model.bin.index.json",
    ]


def test_a_run_keeps_to_its_revision_when_the_hub_moves_on_or_is_away(bench, server):
    folder = download(bench)
    (bench.folder / "model/config.json").write_text("{}")
    newer = server.add("mill/rye", bench.folder / "model")
    assert download(bench, run="two").name == newer
    shutil.rmtree(folder)
    assert download(bench) == folder
    server.fault = "down"
    assert pins.look_up("hf://mill/rye", bench.folder / "runs/one")["folder"] == str(folder)


@pytest.mark.parametrize(
    ("model", "fault", "token", "message"),
    [
        ("mill/oat", None, "", "is not on the hub, or is private"),
        ("mill/rye@v2", None, "", "has no such revision"),
        ("mill/rye", "gated", "", "is gated. Accept the terms on its page, and put a token"),
        ("mill/rye", "gated for all", TOKEN, "is gated, and the token has no access"),
        ("mill/rye", None, TOKEN + "x", "the hub does not accept the token"),
        ("mill/rye", None, TOKEN + " é", "HF_TOKEN has spaces"),
        ("mill/rye", "down", TOKEN, "cannot be fetched, from http://127.0.0.1.* .HTTP 503"),
        ("mill/rye", "breaks off", TOKEN, "the download of model.safetensors broke off"),
        (
            "mill/rye",
            "garbles",
            "",
            "the download of model.safetensors broke off.*not the file that the hub lists",
        ),
    ],
)
def test_a_fault_has_one_message_and_leaves_nothing_that_is_used(
    bench, server, monkeypatch, model, fault, token, message
):
    server.fault = fault
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(InputError, match=f"^hf://{model}: {message}") as raised:
        download(bench, f"hf://{model}")
    assert TOKEN not in str(raised.value) and "\n" not in str(raised.value)
    assert not [name for name in names(bench.folder / "runs") if "safetensors" in name or hub.MARK in name]
    server.fault = "gated"
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert "model.safetensors" in (download(bench) / "model.safetensors").read_text()


def test_tokenize_takes_a_tokenizer_from_the_hub_and_later_from_the_cache(bench, server):
    (bench.folder / "model/config.json").write_text('{"model_type": "llama", "vocab_size": 8}')
    server.add("mill/rye", bench.folder / "model", "v2")
    for server.fault in (None, "down"):
        assert (
            vocabulary.load("hf://mill/rye@v2")[1].encode("The mill")
            == bench.tokenizer.encode("The mill").ids
        )
    assert "model.safetensors" not in server.downloads()
    with pytest.raises(hub.Unreachable):
        vocabulary.load("hf://mill/oat")
