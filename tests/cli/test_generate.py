"""`deepscale generate` on tiny models, against transformers and PEFT called directly."""

import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
import torch
from deepscale_generate.command import main
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, PreTrainedTokenizerFast

WORDS = ["<s>", "</s>", "<user>", "<system>", "<assistant>", *(f"▁{letter}" for letter in "abcdefghijklmnop")]
TEMPLATE = (
    "<s>{% for m in messages %}{{ raise_exception('no p') if m.content == 'p' }}<{{ m.role }}>{{ m.content }}"
    "</s>{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"
)
COMMIT = "c" * 40


def save_model(folder, words=None):
    torch.manual_seed(1)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = LlamaConfig(
        vocab_size=words or len(WORDS),
        max_position_embeddings=32,
        initializer_range=0.5,
        eos_token_id=None,
        **sizes,
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def save_tokenizer(folder, template):
    rules = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<s>"))
    rules.pre_tokenizer, rules.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    rules.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 0)])
    rules.add_special_tokens(WORDS[:5])
    PreTrainedTokenizerFast(tokenizer_object=rules, eos_token="</s>", chat_template=template).save_pretrained(
        folder
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, template in {"run/model": TEMPLATE, "base": None}.items():
        save_model(folder / name)
        save_tokenizer(folder / name, template)
    save_model(folder / "bytes", 256)
    save_model(folder / "bare")
    adapted = get_peft_model(
        AutoModelForCausalLM.from_pretrained(folder / "run/model"),
        LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", init_lora_weights=False),
    )
    adapted.save_pretrained(folder / "adapter")
    adapted.merge_and_unload().save_pretrained(folder / "merged")
    save_tokenizer(folder / "merged", TEMPLATE)
    shutil.copytree(folder / "adapter", folder / "orphan")
    config = json.loads((folder / "orphan/adapter_config.json").read_text())
    (folder / "orphan/adapter_config.json").write_text(
        json.dumps(config | {"base_model_name_or_path": "/gone"})
    )
    AutoModelForCausalLM.from_pretrained(folder / "base").model.save_pretrained(folder / "headless")
    shutil.copytree(folder / "base", folder / "torn")
    os.truncate(folder / "torn/model.safetensors", 1000)
    (folder / "unfinished/checkpoints/step-2").mkdir(parents=True)
    return folder


@pytest.fixture
def generate(folder, monkeypatch, capsys):
    """In this process, which has paid for the imports."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def generate(*words):
        monkeypatch.setattr(sys, "argv", ["generate", "--max-new-tokens=8", *words])
        capsys.readouterr()
        main("0")
        return capsys.readouterr().out

    return generate


def reference(folder, tokens, end=1, count=8):
    model = AutoModelForCausalLM.from_pretrained(folder)
    new = []
    while len(new) < count and end not in new:
        new.append(model(torch.tensor([tokens + new])).logits[0, -1].argmax().item())
    return new


def chat_reference(folder, *words):
    new = reference(folder, [WORDS.index(word if "<" in word else f"▁{word}") for word in words])
    return AutoTokenizer.from_pretrained(folder).decode(new, skip_special_tokens=True) + "\n"


CHAT = ["<s>", "<user>", "a", "b", "</s>", "<assistant>"]


def test_a_chat_model_answers_through_its_template(generate, folder):
    wanted = chat_reference(folder / "run/model", *CHAT)
    assert generate("run/model", "a b") == generate("run", "a b") == wanted != "\n"
    with_system = chat_reference(folder / "run/model", "<s>", "<system>", "c", "</s>", *CHAT[1:])
    assert generate("run", "a b", "--system=c") == with_system != wanted


def test_a_base_model_completes_and_keeps_its_first_space(generate, folder):
    wanted = " " + chat_reference(folder / "base", "<s>", "a", "b")
    assert generate("base", "a b") == generate("run", "a b", "--raw") == wanted != " \n"


def test_it_stops_at_any_end_token_of_the_model(generate, folder, tmp_path):
    new = [token for token in reference(folder / "base", [0, 5, 6]) if token > 4]
    end = next(token for token in new if token != new[0])
    shutil.copytree(folder / "base", tmp_path / "model")
    (tmp_path / "model/generation_config.json").write_text(json.dumps({"eos_token_id": [1, end]}))
    assert generate(str(tmp_path), "a b").split() == [WORDS[token][1:] for token in new[: new.index(end)]]


@pytest.mark.parametrize(
    "setting",
    [{"repetition_penalty": 0.01}, {"no_repeat_ngram_size": 1}, {"num_beams": 4, "num_return_sequences": 2}],
)
def test_it_is_greedy_whatever_the_model_asks_for(generate, folder, tmp_path, setting):
    shutil.copytree(folder / "base", tmp_path / "model")
    (tmp_path / "model/generation_config.json").write_text(json.dumps({"eos_token_id": 1} | setting))
    assert generate(str(tmp_path), "a b") == generate("base", "a b")


def test_a_model_of_bytes_needs_no_tokenizer(generate, folder):
    new = reference(folder / "bytes", list(b"ab"), end=None)
    assert generate("bytes", "ab") == bytes(new).decode(errors="replace") + "\n"


def test_an_adapter_answers_as_its_merged_model_does(generate, folder):
    wanted = chat_reference(folder / "merged", *CHAT)
    assert generate("adapter", "a b") == generate("orphan", "a b", "--base=run") == wanted
    assert wanted != generate("run", "a b")


def test_sampling_follows_the_seed(generate):
    first, again, other = (generate("run", "a", "--temperature=5", f"--seed={seed}") for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["org/name", "a"], "is no folder. For a model on the hub, write hf://org/name"),
        (["s3://b/m", "a"], "s3://b/m is a URL"),
        (["unfinished/checkpoints", "a"], "has no config.json"),
        (["unfinished", "a"], "deepscale export unfinished"),
        (["bare", "a"], "bare has no tokenizer"),
        (["headless", "a"], "has no weights for lm_head.weight"),
        (["torn", "a"], "cannot load torn"),
        (["orphan", "a"], "/gone is no folder. Give --base"),
        (["run", "a", "--base=base"], "--base is for an adapter"),
        (["run", "p"], "chat template refuses the prompt: no p"),
        (["base", "a", "--system=b"], "--system needs a chat template"),
        (["base", "a " * 40], "fill the model's context of 32"),
        (["bytes", ""], "the prompt has no tokens"),
        (["run", "a", "--top-p=0.5"], "Give a --temperature too"),
        (["run", "a", "--temperature=nan"], "--temperature must be"),
        (["run", "a", "--device=abacus"], "abacus"),
    ],
)
def test_a_mistake_is_named_in_one_line(generate, words, message):
    with pytest.raises(SystemExit) as refusal:
        generate(*words)
    assert message in refusal.value.code and "\n" not in refusal.value.code


@pytest.fixture
def hub(folder):
    """Has run/model as org/chat at the revision v1, and refuses all else as the real one would."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, rest = self.path.partition("/resolve/")
            revision, _, name = rest.partition("/")
            file = folder / "run/model" / name
            status, error = 200, ""
            if "org/chat" not in repository:
                status, error = (403, "GatedRepo") if "gated" in repository else (404, "RepoNotFound")
            elif name and revision not in ("v1", COMMIT):
                status, error = 404, "RevisionNotFound"
            elif not file.is_file():
                status, error = 404, "EntryNotFound"
            body = b"" if error else file.read_bytes()
            self.send_response(status)
            headers = {
                "X-Error-Code": error,
                "X-Repo-Commit": COMMIT,
                "ETag": name,
                "Content-Length": len(body),
            }
            for header, value in headers.items():
                self.send_header(header, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_program_takes_a_revision_from_the_hub_and_prints_only_the_answer(folder, hub, tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    variables |= {
        "HF_ENDPOINT": hub,
        "HF_HOME": str(tmp_path),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "no_proxy": "*",
    }
    command = ["deepscale", "generate", "hf://org/chat@v1", "-", "--max-new-tokens=8"]
    done = subprocess.run(command, input="a b\n", env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, chat_reference(folder / "run/model", *CHAT)), done.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [("org/gated", "is gated"), ("org/none", "is not on the hub"), ("org/chat@v2", "has no such revision")],
)
def test_the_hubs_refusals_are_told_apart(generate, hub, tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(constants, "ENDPOINT", hub)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    with pytest.raises(SystemExit, match=f"hf://{name} {message}"):
        generate(f"hf://{name}", "a")


def test_help_needs_no_library_and_a_missing_one_is_named(folder):
    bare = [sys.executable, "-S", shutil.which("deepscale-generate")]
    assert "Example:" in subprocess.check_output([*bare, "--help"], text=True)
    done = subprocess.run([*bare, folder / "run", "a"], capture_output=True, text=True)
    assert done.returncode == 1 and "pip install torch transformers" in done.stderr
