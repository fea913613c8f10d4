"""Remembered words give exactly the library's tokens."""

import random

import pytest
from deepscale_tokenize import words
from support.tokenizing import CORPUS, rules
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers

PIECES = [
    *CORPUS.split(" "),
    *[" "] * 20,
    *"\n\t\r\xa0▁'.é\u0301a",
    "'s",
    "<s>",
    "<eats>",
    "two words",
    "1215" * 20,
]


def split_by(pattern):
    tokenizer = rules()
    tokenizer.normalizer = normalizers.NFC()
    steps = [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(False, use_regex=False),
    ]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def with_unknown(kind):
    tokenizer = rules(kind)
    tokenizer.model.unk_token = "<sent>"
    return tokenizer


@pytest.mark.parametrize(
    ("make", "is_known"),
    [
        (rules, True),
        (lambda: with_unknown("prepend"), True),
        (lambda: with_unknown("metaspace"), True),
        (lambda: rules("metaspace"), False),
        (lambda: split_by(min(words.KNOWN_PATTERNS)), True),
        (lambda: split_by(r"\S+ ?"), False),
    ],
)
@pytest.mark.parametrize("added", [[], [AddedToken("<eats>", lstrip=True, rstrip=True), "two words", "  "]])
def test_any_text_has_the_tokens_that_the_library_gives_it(monkeypatch, make, is_known, added):
    monkeypatch.setattr(words, "MOST_WORDS", 100)
    tokenizer, chance = make(), random.Random(0)
    tokenizer.add_tokens(added)
    assert (words.glue_of(tokenizer) is not None) == is_known
    remembering = words.Words(tokenizer)
    for _ in range(300):
        text = "".join(chance.choices(PIECES, k=chance.randint(0, 30)))
        assert remembering.encode(text) == tokenizer.encode(text, add_special_tokens=False).ids, text
