"""From a model and conversations to a tuned model: `deepscale tokenize` and `deepscale export`."""

import json
import subprocess

import pytest
from support.training import MODEL, layout
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, PreTrainedTokenizerFast

WORDS = ["?", "END", "user:", "assistant:", "sky", "grass", "blue", "green", "is"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }} END {% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def chat(*turns):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(turns)]


@pytest.fixture
def model(workspace):
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "?"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    folder = workspace.folder / "model"
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="END", chat_template=TEMPLATE).save_pretrained(
        folder
    )
    LlamaConfig(**MODEL | {"vocab_size": len(WORDS), "eos_token_id": 1}).save_pretrained(folder)
    return folder


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_a_model_learns_to_answer_and_any_checkpoint_exports(workspace, model):
    def deepscale(*arguments, code=0):
        done = subprocess.run(["deepscale", *arguments], cwd=workspace.folder, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    records = [{"messages": chat("sky", "blue")}, {"messages": chat("grass", "green")}]
    (workspace.folder / "chats.jsonl").write_text(json_lines(*records * 6))
    assert "12 records in 12 samples" in deepscale(
        "tokenize", "chats.jsonl", "--model=model", "--sequence-length=8", "-o", "chats.npy"
    )
    data = {"path": "chats.npy", "sequenceLength": None}
    workspace.run(
        **layout(
            tensor=2, model="model", data=data, steps=60, microBatchSize=12, checkpoint={"everySteps": 50}
        )
    )

    assert "wrote step 50" in deepscale("export", "runs/job/checkpoints/step-50", "out/tuned/")
    tokenizer = AutoTokenizer.from_pretrained(workspace.folder / "out/tuned")
    prompt = tokenizer.apply_chat_template(chat("grass"), add_generation_prompt=True, return_tensors="pt")
    answer = AutoModelForCausalLM.from_pretrained(workspace.folder / "out/tuned").generate(
        prompt.input_ids, max_new_tokens=5
    )
    assert tokenizer.decode(answer[0]).endswith("assistant: green END")

    assert "wrote step 60" in deepscale("export", "runs/job", "out/newest")
    assert "exists and is not an empty folder" in deepscale("export", "runs/job", "model", code=1)
    assert "is no checkpoint" in deepscale("export", "model", "out/none", code=1)
    (workspace.output() / "checkpoints/step-60/shard-00001.safetensors").unlink()
    assert "is missing. Export an earlier checkpoint" in deepscale("export", "runs/job", "out/broken", code=1)
    assert sorted(path.name for path in (workspace.folder / "out").iterdir()) == ["newest", "tuned"]
