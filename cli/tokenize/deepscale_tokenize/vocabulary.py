"""A model's tokenizer, as its tokenizer.json defines it."""

import functools
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from . import hub
from .problems import InputError, Report
from .records import TextPart
from .words import Words

# Put inside a special token's text, this has it spelled with ordinary tokens, and vanishes. It is made of
# letters and digits so that it passes through a template's filters.
SPELL = "q7spell0zx"
PART = 1 << 16  # characters of a text that are encoded at once; the tokenizer needs 100s of bytes for each
LONGEST_PART = 1 << 18  # a text that has no place to cut it is cut here all the same
REACH = 256  # characters within which one token may affect another
PROBE = "a text of 12 words,\nand  a second line"


def load(model: str) -> tuple[Any, "Vocabulary"]:
    """The tokenizer of transformers, which knows the chat templates, and the one that encodes."""
    source, unreachable = model, None
    options: dict[str, Any] = {}
    if model.startswith(hub.SCHEME):
        name = hub.Name.parse(model)
        source, options = name.repository, {"revision": name.revision}
        try:
            hub.config_text(name)  # for a clear message if the hub refuses
        except hub.Unreachable as error:
            unreachable, options["local_files_only"] = error, True
    elif not Path(model).is_dir() and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise InputError(f"--model {model}: is no folder. Name the folder that has tokenizer.json")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # our workers use the cores
    # Only now, since this takes seconds and a bad flag should be refused at once.
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer
    from transformers.utils import cached_file

    try:
        named: Any = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **options)
        # A class of transformers keeps the file's vocabulary and replaces its rules, rightly or not.
        try:
            rules = Tokenizer.from_file(cached_file(source, "tokenizer.json", **options) or "")
        except Exception:  # transformers has read the file if there is one
            rules = Tokenizer.from_str(named.backend_tokenizer.to_str())
    except Exception as error:  # transformers raises many kinds
        if unreachable:
            raise unreachable from None
        cause = str(error).strip().partition("\n")[0]
        if Path(model).is_dir() and not Path(model, "tokenizer.json").exists():
            cause = "Download tokenizer.json into that folder"
        raise InputError(f"--model {model}: cannot load its tokenizer. {cause}") from None
    if named.eos_token is None or not rules.encode(PROBE, add_special_tokens=False).ids:
        raise InputError(f"--model {model}: has no tokenizer with an end token. Download tokenizer.json too")
    known = {token.content for token in rules.get_added_tokens_decoder().values()}
    rules.add_tokens([t for _, t in sorted(named.added_tokens_decoder.items()) if t.content not in known])
    vocabulary = Vocabulary(rules, named.eos_token, Path(os.path.abspath(source)).name)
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
        self._rules, self._words = rules, Words(rules)
        self.name = name
        self.end = end
        self.size: int = max(rules.get_vocab().values()) + 1
        self.added: dict[str, Any] = {t.content: t for t in rules.get_added_tokens_decoder().values()}
        self.special = {text for text, token in self.added.items() if token.special} | {end}
        self.added_pattern = any_of(self.added)
        self._barriers = any_of(
            text for text, token in self.added.items() if not (token.normalized or token.single_word)
        )
        self._encode_short = functools.lru_cache(4096)(self.encode)
        # Such a tokenizer loses only characters that it lacks, so each needs to be tried only once.
        keeps_by_character = type(rules.model).__name__ == "BPE" and type(rules.normalizer).__name__ in (
            "NoneType",
            "NFC",
        )
        self._kept: set[str] | None = set() if keeps_by_character else None
        framed = rules.encode(PROBE)
        self.beginning: list[int] = framed.ids[: framed.special_tokens_mask.index(0)]

    def id_of(self, token: str) -> int:
        return int(self._rules.token_to_id(token))

    def token_of(self, number: int) -> str:
        return str(self._rules.id_to_token(number))

    def encode(self, text: str) -> list[int]:
        if SPELL in text:
            return list(self._spelling_rules.encode(text, add_special_tokens=False).ids)
        return self._words.encode(text)

    def decode(self, ids: list[int]) -> str:
        return str(self._rules.decode(ids, skip_special_tokens=False))

    def anchor_in(self, before: str) -> str:
        """As little of a text's end as decides how the tokens go on: from its last added token, or a word."""
        start = max(before.rfind(" ", 0, -16), 0)
        for token in self._barriers.finditer(before, start):
            start = token.start()
        return before[start:]

    def encode_after(self, before: str, text: str, report: Report) -> list[int]:
        """The tokens of a text that goes on from another, whose own tokens are settled.

        Encoded alone, the text might be given the space that some tokenizers put before a first word.
        """
        for anchor in (before[-REACH:], "\n", "0", "") if before else ("",):
            head = self._encode_short(anchor)
            tokens = (self._encode_short if len(text) < 32 else self.encode)(anchor + text)
            if tokens[: len(head)] == head:
                break
        tokens = tokens[len(head) :]
        if self._kept is not None and (
            self._kept.issuperset(text) or self._kept.issuperset(self.added_pattern.sub("", text))
        ):
            return tokens
        decoded = self.decode(tokens)
        if lost := first_lost(text.replace(SPELL, ""), decoded):
            report(f"the tokenizer drops or changes characters, such as {lost!r}")
        elif self._kept is not None:  # an added token may have characters that are lost elsewhere
            self._kept.update(self.added_pattern.sub("", text))
        return tokens

    def parts(self, blocks: Iterable[str]) -> Iterator[TextPart]:
        """Cuts a text where that changes no token, as long as it has such places."""
        text, before, searched = "", "", PART
        for block in blocks:
            text, start = text + block, 0
            while searched < len(text) - 2 * REACH:
                cut = self._cut(text, searched) or (searched if searched - start >= LONGEST_PART else None)
                if cut:
                    yield TextPart(before, text[start:cut], is_last=False)
                    before, start, searched = text[cut - REACH : cut], cut, cut
                searched += PART
            text, searched = text[start:], searched - start
        yield TextPart(before, text, is_last=True)

    def _cut(self, text: str, start: int) -> int | None:
        """It looks at no more than `parts` waits for, so that the cut does not depend on the blocks."""
        edges = re.compile(r"(?<=\S)\s|(?<=\n)\S|(?<=\w)[^\w\s]").finditer(text, start, start + REACH)
        for _, edge in zip(range(20), edges, strict=False):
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
