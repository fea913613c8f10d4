"""Remembers the tokens of words, for the kinds of tokenizer in which no token can reach across a space.

Most words come again, and a dict finds them much faster than the library, which encodes each new one.
"""

import itertools
import json
import re
from typing import Any

MOST_WORDS = 1 << 16
LONGEST_WORD = 40
# As in Llama 3 and Qwen. Nothing that it matches goes on from a visible character to a space.
KNOWN_PATTERNS = {
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}", r"\p{N}{1,3}")
}


def glue_of(rules: Any) -> set[str] | None:
    """The visible characters after which a space may be no border between tokens, if they are known."""
    if (
        type(rules.model).__name__ != "BPE"
        or rules.model.end_of_word_suffix
        or rules.model.continuing_subword_prefix
    ):
        return None
    normalizers, splitters = (
        _steps(rules.normalizer, "normalizers"),
        _steps(rules.pre_tokenizer, "pretokenizers"),
    )
    added = [token.content for token in rules.get_added_tokens_decoder().values()]
    glue = {"\u180e", *(text[-1] for text in added), *re.findall("(.)(?=[ ▁])", "\n".join(added))}
    if all(step["type"] == "NFC" for step in normalizers) and _splits_at_spaces(splitters):
        return glue
    # A character that is dropped would let its neighbours meet.
    keeps_all = rules.model.byte_fallback or rules.model.unk_token
    if all(map(_only_spells_spaces, normalizers + splitters)) and keeps_all and not rules.model.ignore_merges:
        # As in SentencePiece, the merges alone decide.
        return glue | {"▁", *re.findall("(.)(?=[ ▁])", "\n".join(rules.get_vocab()))}
    return None


def _steps(part: Any, key: str) -> list[dict[str, Any]]:
    described = json.loads(part.__getstate__()) if part is not None else {key: []}
    return list(described.get(key, [described]))


def _splits_at_spaces(steps: list[dict[str, Any]]) -> bool:
    def splits(step: dict[str, Any]) -> bool:
        if step["type"] == "Split":
            return (
                step["pattern"].get("Regex") in KNOWN_PATTERNS
                and step["behavior"] == "Isolated"
                and not step["invert"]
            )
        return bool(step["type"] == "ByteLevel" and step["use_regex"])  # which is GPT-2's

    return any(map(splits, steps)) and all(
        not step["add_prefix_space"]
        if step["type"] == "ByteLevel"
        else step["type"] == "Digits" or splits(step)
        for step in steps
    )


def _only_spells_spaces(step: dict[str, Any]) -> bool:
    match step:
        case {"type": "Prepend", "prepend": "▁"} | {"type": "Metaspace", "replacement": "▁"}:
            return True
        case {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}:
            return True
    return False


class Words:
    def __init__(self, rules: Any) -> None:
        self._rules = rules
        glue = glue_of(rules)
        self._border = (
            None if glue is None else re.compile(rf" (?<=[^\s{re.escape(''.join(sorted(glue)))}] )")
        )
        self._known: dict[str, list[int]] = {}
        # Some tokenizers treat the start of a text differently, so each word is encoded after another.
        self._before = next((each for each in "aA0#" if each not in (glue or ())), "")
        [self._skipped] = map(len, self._by_library([self._before]))

    def encode(self, text: str) -> list[int]:
        if not self._border or not self._before:
            return self._by_library([text])[0]
        first, *words = self._border.split(text)
        known = self._known
        new = list(set(words).difference(known))
        ids, *found = self._by_library([first, *[f"{self._before} {word}" for word in new]])
        known.update(zip(new, [each[self._skipped :] for each in found], strict=True))
        ids += itertools.chain.from_iterable(map(known.__getitem__, words))
        for word in new:
            if len(word) > LONGEST_WORD:
                del known[word]
        if len(known) > MOST_WORDS:
            known.clear()
        return ids

    def _by_library(self, texts: list[str]) -> list[list[int]]:
        return [each.ids for each in self._rules.encode_batch_fast(texts, add_special_tokens=False)]
