"""A model's tokenizer, as its tokenizer.json defines it."""

import functools
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .problems import InputError, Report

# Put inside a special token's text, this has it spelled with ordinary tokens, and vanishes. It is made of
# letters and digits so that it passes through a template's filters.
SPELL = "q7spell0zx"
PART = 1 << 18  # characters of a text that are encoded at once; the tokenizer needs 100s of bytes for each
REACH = 256  # characters within which one token may affect another
PROBE = "a text of 12 words,\nand  a second line"


def load(model: str) -> tuple[Any, "Vocabulary"]:
    """The tokenizer of transformers, which knows the chat templates, and the one that encodes."""
    if not Path(model).is_dir() and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise InputError(f"--model {model}: is no folder. Name the folder that has tokenizer.json")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # Only now, since this takes seconds and a bad flag should be refused at once.
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer
    from transformers.utils import cached_file

    try:
        named: Any = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        # A class of transformers keeps the file's vocabulary and replaces its rules, rightly or not.
        try:
            rules = Tokenizer.from_file(cached_file(model, "tokenizer.json") or "")
        except Exception:  # transformers has read the file if there is one
            rules = Tokenizer.from_str(named.backend_tokenizer.to_str())
    except Exception as error:  # transformers raises many kinds
        cause = str(error).strip().partition("\n")[0]
        if Path(model).is_dir() and not Path(model, "tokenizer.json").exists():
            cause = "Download tokenizer.json into that folder"
        raise InputError(f"--model {model}: cannot load its tokenizer. {cause}") from None
    if named.eos_token is None or not rules.encode(PROBE, add_special_tokens=False).ids:
        raise InputError(f"--model {model}: has no tokenizer with an end token. Download tokenizer.json too")
    known = {token.content for token in rules.get_added_tokens_decoder().values()}
    rules.add_tokens([t for _, t in sorted(named.added_tokens_decoder.items()) if t.content not in known])
    vocabulary = Vocabulary(rules, named.eos_token, Path(os.path.abspath(model)).name)
    if rules.decode(vocabulary.encode("a a")) == "aa":
        raise InputError(f"--model {model}: its tokenizer loses spaces. Download the original tokenizer.json")
    return named, vocabulary


def as_ordinary_text(token: str) -> str:
    return token[0] + SPELL + token[1:]


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


class Vocabulary:
    def __init__(self, rules: Any, end: str, name: str) -> None:
        rules.no_truncation()
        rules.no_padding()
        if getattr(rules.model, "dropout", None):
            rules.model.dropout = None
        self._rules = rules
        self.name = name
        self.end = end
        self.size: int = max(rules.get_vocab().values()) + 1
        self.added: dict[str, Any] = {t.content: t for t in rules.get_added_tokens_decoder().values()}
        self.special = {text for text, token in self.added.items() if token.special} | {end}
        self.added_pattern = any_of(self.added)
        framed = rules.encode(PROBE)
        self.beginning: list[int] = framed.ids[: framed.special_tokens_mask.index(0)]

    def id_of(self, token: str) -> int:
        return int(self._rules.token_to_id(token))

    def token_of(self, number: int) -> str:
        return str(self._rules.id_to_token(number))

    def encode(self, text: str) -> list[int]:
        rules = self._spelling_rules if SPELL in text else self._rules
        return list(rules.encode(text, add_special_tokens=False).ids)

    def encode_after(self, before: str, text: str, report: Report) -> list[int]:
        """The tokens of a text that goes on from another, whose own tokens are settled.

        Encoded alone, the text might be given the space that some tokenizers put before a first word.
        """
        for anchor in (before[-REACH:], "\n", "0", "") if before else ("",):
            head, tokens = self.encode(anchor), self.encode(anchor + text)
            if tokens[: len(head)] == head:
                break
        tokens = tokens[len(head) :]
        decoded = self._rules.decode(tokens, skip_special_tokens=False)
        if lost := first_lost(text.replace(SPELL, ""), decoded):
            report(f"the tokenizer drops or changes characters, such as {lost!r}")
        return tokens

    def parts(self, blocks: Iterable[str]) -> Iterator[str]:
        """Cuts a text only where that changes no token."""
        text, searched = "", PART
        for block in blocks:
            text, start = text + block, 0
            while searched < len(text) - 2 * REACH:
                if cut := self._cut(text, searched):
                    yield text[start:cut]
                    start = searched = cut
                searched += PART
            text, searched = text[start:], searched - start
        yield text

    def _cut(self, text: str, start: int) -> int | None:
        edges = re.compile(r"(?<=\S)\s|(?<=\n)\S").finditer(text, start, min(start + PART, len(text) - REACH))
        for _, edge in zip(range(100), edges, strict=False):
            cut = edge.start()
            before, after = text[cut - REACH : cut], text[cut : cut + REACH]
            head = self.encode(before)
            if after.strip() and self.encode(before + after)[: len(head)] == head:
                return cut
        return None

    @functools.cached_property
    def _spelling_rules(self) -> Any:
        """Special tokens are found before the normalizer runs, and so before it has removed SPELL."""
        rules = json.loads(self._rules.to_str())
        removal = {"type": "Replace", "pattern": {"String": SPELL}, "content": ""}
        steps = [removal, *filter(None, [rules["normalizer"]])]
        rules["normalizer"] = {"type": "Sequence", "normalizers": steps}
        for token in rules["added_tokens"]:
            token["normalized"] = False
        return type(self._rules).from_str(json.dumps(rules))


def first_lost(text: str, decoded: str) -> str:
    """The first character that the tokens do not give back. White space and Unicode's forms may differ."""
    if text == decoded:
        return ""
    wanted, got = ("".join(unicodedata.normalize("NFKC", each).split()) for each in (text, decoded))
    return "" if wanted == got else wanted[len(os.path.commonprefix([wanted, got])) :][:1]
