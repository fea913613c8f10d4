"""Tiny tokenizers of the two common kinds, and a reader of what `deepscale tokenize` writes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from deepscale_tokenize.run import tokenize
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

SPECIAL = ["<s>", "</s>", "<open>", "<close>", "<sent>", "<wave>"]
CORPUS = "The mill grinds rye.\n\nWho bakes it? The baker bakes  it at 0430 or 1215.\n  Rye: yes, yes\n\n\n"
TURNS = "{% for m in messages %}<open>{{ m.role }}:BODY<close>{{ '\\n' }}{% endfor %}"
PROMPT = "{% if add_generation_prompt %}<open>assistant:{% endif %}"


def template(body="{{ m.content }}", prompt=PROMPT):
    return TURNS.replace("BODY", body) + prompt


def chat(*turns, **fields):
    """Texts take turns between the user and the assistant, and a dict adds to or replaces that."""
    messages = [
        {"role": ("user", "assistant")[i % 2]} | (turn if isinstance(turn, dict) else {"content": turn})
        for i, turn in enumerate(turns)
    ]
    return {"messages": messages} | fields


def rules(kind="bytes", frame=None):
    """`bytes` is as GPT-2's. `prepend` and `metaspace` are the two ways to write Llama 2's."""
    tokenizer = Tokenizer(models.BPE())
    if kind == "bytes":
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        alphabet = [*map(chr, range(33, 127)), "\n", "▁"]
        tokenizer.decoder = decoders.Replace("▁", " ")
        if kind == "prepend":
            steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            tokenizer.normalizer = normalizers.Sequence(steps)
        else:
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    size = len(alphabet) + len(SPECIAL) + 40
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    if frame:
        tokenizer.post_processor = processors.TemplateProcessing(frame, None, [("<s>", 0), ("</s>", 1)])
    return tokenizer


@dataclass
class Data:
    tokenizer: Tokenizer
    tokens: list[int]
    mask: list[int]
    starts: list[int]
    description: dict
    summary: str
    warnings: str

    def records(self):
        """Each without its padding, and with its targets in «these marks»."""
        shown = []
        for start, stop in zip(self.starts, [*self.starts[1:], len(self.tokens)], strict=True):
            while self.tokens[stop - 1] == 1 and not self.mask[stop - 1]:
                stop -= 1
            text = ""
            for index in range(start, stop):
                piece = self.tokenizer.decode([self.tokens[index]], skip_special_tokens=False)
                text += f"«{piece}»" if self.mask[index] else piece
            shown.append(text.replace("»«", ""))
        return shown


class Bench:
    """A folder with a model's tokenizer, in which files are tokenized."""

    def __init__(self, folder: Path):
        self.folder, self.output = folder, folder / "out.npy"
        self.model()

    def model(self, tokenizer=None, **settings):
        self.tokenizer = tokenizer or rules()
        (self.folder / "model").mkdir(exist_ok=True)
        self.tokenizer.save(str(self.folder / "model/tokenizer.json"))
        usual = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
        settings = usual | {"chat_template": template()} | settings
        (self.folder / "model/tokenizer_config.json").write_text(json.dumps(settings))
        return self

    def records(self, *records, **options):
        return self.file("a.jsonl", "".join(json.dumps(each) + "\n" for each in records).encode(), **options)

    def file(self, name, content, **options):
        (self.folder / name).write_bytes(content)
        return self.run(self.folder / name, **options)

    def run(self, *paths, length=256, **options):
        result = tokenize(list(paths), str(self.folder / "model"), length, self.output, **options)
        with self.output.open("rb") as file:
            tokens, description, starts = (np.load(file) for _ in range(3))
        mask = np.load(self.output.with_suffix(".mask.npy"))
        assert len(mask) == len(tokens) and len(tokens) % length == 1
        assert starts[0] == 0 and (starts[1:] > starts[:-1]).all() and not mask[starts].any()
        warnings = "\n".join(result.warnings).replace(f"{self.folder}/", "")
        arrays = (tokens.tolist(), mask.tolist(), starts.tolist())
        return Data(self.tokenizer, *arrays, json.loads(description.tobytes()), result.summary, warnings)
